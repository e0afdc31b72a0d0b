// Properties by which the recorder tells a reader how the recording went. The last value of a key counts.
#pragma once

#include <string_view>

#include "trace/trace.h"

namespace unstall::notes {

constexpr std::string_view kUnstamped = "note.unstamped";             // GPU operations that came with no times
constexpr std::string_view kUnreadablePython = "note.python";         // the interpreter's version
constexpr std::string_view kUnclosedRanges = "note.unclosed";         // any value: ranges were given up
constexpr std::string_view kCountersWanted = "note.counters";         // any value
constexpr std::string_view kCountersRefused = "note.no_counters";     // why
constexpr std::string_view kStallsWanted = "note.stalls";             // any value
constexpr std::string_view kStallsRefused = "note.no_stalls";         // why
constexpr std::string_view kNoMigrations = "note.no_migrations";      // why managed memory was not traced
constexpr std::string_view kOwnTimePerCall = "note.own_ns_per_call";  // spent in the recorder, on the caller's thread

/// The folders of PYTHONPATH that `pip install --target` has filled. Each ends in a slash, and colons part them.
constexpr std::string_view kPackageFolders = "note.package_folders";

// Of a program that uses Vulkan.
constexpr std::string_view kVulkan = "vulkan";                    // any value
constexpr std::string_view kVsync = "vulkan.vsync";               // 1 where its last swapchain waits for the display
constexpr std::string_view kUntimedQueue = "note.untimed_queue";  // any value: a queue has no timestamps
constexpr std::string_view kPresentCall = "vkQueuePresentKHR";    // ends a frame
constexpr std::string_view kAcquireCall = "vkAcquireNextImageKHR";
constexpr std::string_view kPresentWaitCall = "vkWaitForPresentKHR";

inline bool uses_vulkan(const Process& process) { return !process.setting(kVulkan).empty(); }
inline bool is_display_call(std::string_view name) {
  return name == kPresentCall || name == kAcquireCall || name == kPresentWaitCall;
}

// Of a trace that `watch` wrote.
constexpr std::string_view kTrigger = "watch.trigger";   // "slow", "frame", "watchdog", "signal" or "crash"
constexpr std::string_view kDetail = "watch.detail";     // what is known of a crash
constexpr std::string_view kFocusStart = "watch.start";  // of the step or the wait that it was written for
constexpr std::string_view kFocusEnd = "watch.end";      // likewise, on the host
constexpr std::string_view kFocusTime = "watch.time";    // how long that took, until the GPU had finished
constexpr std::string_view kUsualStep = "watch.usual";   // 0 where no steps were found
constexpr std::string_view kStepNumber = "watch.step";   // from 1, in the whole run
constexpr std::string_view kCpuWait = "watch.cpu_wait";  // more than in a usual step; absent where unknown
constexpr std::string_view kStepRange = "step";          // the name of each step's range

inline bool is_watched(const Process& process) { return !process.setting(kTrigger).empty(); }

// Its samples may end in a frame that is no function, but says what the thread did.
constexpr std::string_view kOffCpuFrame = "<off the CPU>";
constexpr std::string_view kCollectingFrame = "<garbage collection>";

}  // namespace unstall::notes
