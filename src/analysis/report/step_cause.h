// Why one step took longer than others, by what the trace's rows show. It needs no replay.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/report/stack_text.h"
#include "analysis/steps/steps.h"

namespace unstall {

struct StepCause {
  /// "gpu", "code-load", "allocation", "driver-call", "garbage-collection", "host-blocked", "host-busy", "cpu-wait" or
  /// "unknown". For Vulkan also "upload", "wait-idle", "spilling" and "display". In a recording, "host" stands for both
  /// of the host's.
  std::string kind = "unknown";
  std::string cause;               // a clause
  std::string kernel;              // where the GPU is the cause
  std::vector<std::string> stack;  // innermost first, as in "load (train.py:12)"
  std::string source;              // the user's innermost line
  std::vector<std::string> notes;  // what else only this step did, or what each thread is doing: a sentence each

  StackText keep(StackText text) {
    stack = text.frames;
    source = text.source;
    return text;
  }
};

/// The process must outlive it.
struct CauseFinder {
  explicit CauseFinder(const Process& of);

  /// `slow` took `time`, where `others` took about `usual`. It waited for a CPU for `cpu_wait` longer than they, where
  /// that is known.
  StepCause explain(const Step& slow, std::span<const Step> others, Nanos time, Nanos usual,
                    std::optional<Nanos> cpu_wait = {}) const;

  const Process& process;
  std::unordered_multimap<std::uint32_t, const Work*> work_of;  // by correlation
  std::set<Nanos> first_launches;
  std::set<std::uint32_t> frame_threads;  // that submit or present; empty where all threads count
};

/// "gemm", or "memcpy to device".
std::string short_work_name(const Process& process, const Work& work);

}  // namespace unstall
