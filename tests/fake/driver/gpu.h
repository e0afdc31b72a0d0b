// A libcuda whose GPU is a timetable on the real clock. Work takes effect once its time has passed, and the process
// aborts where a real GPU would fault. All of this state is guarded by one lock, which `Inside` takes.
#pragma once

#include <cupti.h>

#include <array>
#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "../hooks.h"

namespace fake {

/// Takes the lock, and carries out the work that has ended.
struct Inside {
  Inside();
  std::unique_lock<std::mutex> lock;
};

[[noreturn]] void fault(const std::string& cause);
long setting(const char* variable, long fallback);
bool should_fail();

/// Runs `body(correlation)` between CUPTI's two callbacks.
CUresult traced(const char* name, const void* parameters, const std::function<CUresult(std::uint32_t)>& body,
                const char* kernel = nullptr);

CUcontext current_context();
int device_of(CUcontext context);
std::size_t card_bytes();

struct Range {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
};

struct Work {
  std::uint64_t duration = 0;
  Operation operation;
  std::function<std::vector<Range>()> touches;
  std::function<void()> effect;
};

/// Gives the time at which the work ends.
std::uint64_t enqueue(CUstream stream, Work work);
bool is_in_use(Range range);

/// Without the lock.
void wait_until(std::uint64_t time);

/// Visits each cell, and faults on one that `device` cannot reach.
void each_cell(Range range, int device, const std::function<void(std::uint64_t&)>& visit);
std::size_t bytes_on_host(Range range);

/// Spoils every capture that is under way. A `relaxable` call is harmless on a thread in relaxed mode.
void disturb_captures(bool relaxable);
bool is_capturing(CUstream stream);
std::size_t last_upload();
bool run_probe_kernel(std::string_view name, const std::array<std::uint64_t, 4>& words, CUstream stream);
void note_first_launch(CUfunction function);

}  // namespace fake
