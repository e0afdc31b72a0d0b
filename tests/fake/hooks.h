// What the fake driver offers beside the real interface: to the fake CUPTI, and to test programs.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <ctime>
#include <numeric>
#include <string_view>
#include <vector>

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
  void (*before_unmap)() = nullptr;
};

Hooks& hooks();

/// Within the fake CUPTI.
void count_warps(const Operation& operation);
bool sample_stalls(const Operation& operation);  // false while that is off

/// Device memory keeps only the first word of every 512 bytes.
constexpr std::size_t kCell = 512;
constexpr std::size_t kLinkBytesPerNs = 24;

// The kernels that touch memory. Each takes four words, and is slower by the time that its host memory needs.
constexpr std::string_view kAdd = "add";                 // address, bytes, value, 0 or kOverwrite
constexpr std::string_view kAddThrough = "add_through";  // table of addresses, bytes at each, value, their number
constexpr std::string_view kRead = "read";               // address, bytes, passes
constexpr std::string_view kCheck = "check";             // address, bytes, the value without which it faults
constexpr std::uint64_t kOverwrite = UINT64_MAX;

/// Rereads its weights, and mixes their sum into one cell, so a second run or a stale weight shows.
constexpr std::string_view kLayer = "layer";  // weights, bytes, output, LayerFlaw
constexpr std::uint64_t kLayerPasses = 20;
enum class LayerFlaw : std::uint64_t {
  none,
  uses_address,      // its result depends on where the weights are
  writes_weights,    // adds 1 to each
  counts_elsewhere,  // adds 1 at the address in the output's second cell
};

// These work the first cell of a result out from those of two operands. A product rereads both, as a layer does.
constexpr std::string_view kProduct = "product";  // first, second, result, pack_sizes; one of size 0 is unused
constexpr std::string_view kElementwise = "elementwise";
constexpr std::uint64_t kSizeLimit = 1000;
constexpr std::uint64_t pack_sizes(std::uint64_t first_mib, std::uint64_t second_mib, std::uint64_t result_mib) {
  return first_mib + kSizeLimit * (second_mib + kSizeLimit * result_mib);
}

inline std::uint64_t combined(const std::vector<std::uint64_t>& operands) {
  return std::accumulate(operands.begin(), operands.end(), std::uint64_t{1},
                         [](std::uint64_t so_far, std::uint64_t cell) { return so_far * 31 + cell; });
}

/// From now on, calls that make, map or copy memory fail at random.
void fail_one_call_in(unsigned odds);
std::size_t host_bytes_behind(CUdeviceptr address, std::size_t bytes);

struct Usage {
  std::size_t now = 0;
  std::size_t peak = 0;
};
Usage usage(int device);

/// Of modules and kernels.
struct Loads {
  unsigned own = 0;  // by the calling thread
  unsigned all = 0;
};
Loads loads();

inline std::uint64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U + static_cast<std::uint64_t>(time.tv_nsec);
}

inline std::uint32_t stream_id(CUstream stream) {
  return 7 + static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(stream));
}

}  // namespace fake
