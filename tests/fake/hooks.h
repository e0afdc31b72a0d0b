// How the fake CUPTI listens to the fake driver.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <ctime>

namespace fake {

struct Operation {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint32_t stream = 0;
  std::uint32_t correlation = 0;
  const char* kernel = nullptr;  // null for a copy to the host
  unsigned blocks = 0;
  std::size_t bytes = 0;
};

struct Hooks {
  void (*on_call)(const char* name, bool entering, std::uint32_t correlation, const void* parameters, CUresult* result,
                  const char* kernel) = nullptr;
  void (*on_operation)(const Operation& operation) = nullptr;
};

Hooks& hooks();

inline std::uint64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U + static_cast<std::uint64_t>(time.tv_nsec);
}

inline std::uint32_t stream_id(CUstream stream) {
  return 7 + static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(stream));
}

}  // namespace fake
