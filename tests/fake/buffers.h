// Device memory in which every cell has a known value, for the programs that spill. Sizes in commands are in MiB.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "hooks.h"
#include "script.h"
#include "unstall/memory_hints.h"

namespace fake {

constexpr std::size_t kMiB = std::size_t{1} << 20U;

struct Buffer {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  std::uint64_t value = 0;  // of every cell
};

inline std::vector<Buffer> buffers;
inline std::map<CUdeviceptr, Buffer> last_cells;  // of the buffers in which that cell has its own value
inline bool failures_expected = false;

inline void launch(std::string_view kernel, std::array<std::uint64_t, 4> words, CUstream stream = nullptr,
                   unsigned microseconds = 30, unsigned blocks = 1) {
  std::array<void*, 4> arguments{words.data(), &words[1], &words[2], &words[3]};
  std::size_t bytes = sizeof words;
  std::array<void*, 5> block{CU_LAUNCH_PARAM_BUFFER_POINTER, words.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes};
  const bool as_block = kernel == kRead;
  // The grid follows the size of the problem.
  if (kernel == kRead) blocks = words[2] + 1;
  require(cuLaunchKernel(reinterpret_cast<CUfunction>(const_cast<char*>(kernel.data())), blocks, 1, 1, 1, 1, 1,
                         microseconds, stream, as_block ? nullptr : arguments.data(),
                         as_block ? block.data() : nullptr));
}

inline Buffer fill(CUdeviceptr address, std::size_t bytes, CUstream stream = nullptr) {
  launch(kAdd, {address, bytes, address, kOverwrite}, stream);
  return {address, bytes, address};
}

inline void add(Buffer& buffer, CUstream stream = nullptr) {
  launch(kAdd, {buffer.address, buffer.bytes, 1}, stream);
  ++buffer.value;
}

inline void check(const Buffer& buffer, CUstream stream = nullptr) {
  launch(kCheck, {buffer.address, buffer.bytes, buffer.value}, stream);
}

inline void allocate(long size) {
  CUdeviceptr address = 0;
  require(cuMemAlloc(&address, size * kMiB));
  buffers.push_back(fill(address, size * kMiB));
}

inline void check_all(long /*unused*/) {
  for (Buffer buffer : buffers) {
    if (const auto last = last_cells.find(buffer.address); last != last_cells.end()) {
      check(last->second);
      buffer.bytes -= kCell;
    }
    check(buffer);
  }
  require(cuCtxSynchronize());
}

inline void use_last(long steps) {
  for (long i = 0; i < steps; ++i) {
    add(buffers.back());
    require(cuCtxSynchronize());
  }
}

inline void sweep(long passes) {
  for (const Buffer& buffer : buffers)
    launch(kRead, {buffer.address, buffer.bytes, std::uint64_t(passes)}, nullptr, 200);
  require(cuCtxSynchronize());
}

inline CUstream new_stream() {
  CUstream stream = nullptr;
  while (cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) require(failures_expected);
  return stream;
}

inline void* open_library(const char* name) {
  return dlopen((std::string(FAKE_FOLDER "/") + name).c_str(), RTLD_NOW | RTLD_GLOBAL);
}

inline CUresult allocate_in(const char* library, CUdeviceptr* address, std::size_t bytes) {
  const auto function =
      reinterpret_cast<int (*)(CUdeviceptr*, std::size_t)>(dlsym(open_library(library), "library_allocate"));
  return static_cast<CUresult>(function(address, bytes) - 1000);
}

inline void hint_last(unstall_hint hint, long value) {
  const Buffer& buffer = buffers.back();
  print("hint",
        unstall_memory_hint(reinterpret_cast<void*>(buffer.address), buffer.bytes, hint, static_cast<int>(value)));
}

inline void report(long /*unused*/) {
  std::printf("outside=");
  for (const Buffer& buffer : buffers) std::printf("%zu,", host_bytes_behind(buffer.address, buffer.bytes) / kMiB);
  std::printf("\n");
  print("vram", usage(0).now / kMiB);
  print("peak", std::max(usage(0).peak, usage(1).peak) / kMiB);
}

/// What every program that has buffers can do.
inline Commands with_buffer_commands(Commands own) {
  own.insert({{"allocate", allocate},
              {"check", check_all},
              {"use-last", use_last},
              {"sweep", sweep},
              {"read-only", [](long value) { hint_last(UNSTALL_HINT_READ_ONLY, value); }},
              {"report", report}});
  return own;
}

}  // namespace fake
