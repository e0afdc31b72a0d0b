// What the fake programs share.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

namespace fake {

using Commands = std::map<std::string, void (*)(long)>;

/// Does what the arguments say, in order: init work=10 sync exit=3
inline int run_script(int count, char** words, const Commands& commands) {
  for (int i = 1; i < count; ++i) {
    const std::string word = words[i];
    const std::size_t equals = word.find('=');
    const auto command = commands.find(word.substr(0, equals));
    if (command == commands.end()) return 64;
    command->second(equals == std::string::npos ? 0 : std::strtol(&word[equals + 1], nullptr, 10));
  }
  return 0;
}

inline void require(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  (void)std::fprintf(stderr, "the requirement in line %d fails\n", line);
  std::_Exit(70);
}

inline void require(CUresult result, int line = __builtin_LINE()) {
  if (result == CUDA_SUCCESS) return;
  (void)std::fprintf(stderr, "CUDA error %d in line %d\n", result, line);
  std::_Exit(71);
}

inline void print(const char* name, std::size_t value) {
  std::printf("%s=%zu\n", name, value);
  (void)std::fflush(stdout);
}

inline CUcontext enter_device(int device) {
  CUcontext context = nullptr;
  require(cuInit(0));
  require(cuDevicePrimaryCtxRetain(&context, device));
  require(cuCtxSetCurrent(context));
  return context;
}

}  // namespace fake
