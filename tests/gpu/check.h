#pragma once

#include <cstdio>
#include <cstdlib>

#define CHECK(call) \
  if (const cudaError_t error = (call)) std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(error)), std::_Exit(1)
