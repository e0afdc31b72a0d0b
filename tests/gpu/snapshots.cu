// A long loop that mostly reads, so that write-backs are spared. Now and then one bit changes through a pointer table.
#include <algorithm>
#include <random>
#include <vector>

#include "check.h"

constexpr unsigned kBuffers = 24;
constexpr unsigned kBytes = 16U << 20U;

__global__ void reread(const volatile unsigned* words) {
  for (int pass = 0; pass < 8; ++pass) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < kBytes / 4; i += gridDim.x * blockDim.x) {
      if (words[i] == ~0U) __trap();
    }
  }
}

__global__ void flip(unsigned char* const* table, unsigned buffer, unsigned place, unsigned char bit) {
  table[buffer][place] ^= bit;
}

int main() {
  std::minstd_rand random(1);
  std::vector<unsigned char> expected(kBuffers * kBytes);
  unsigned char* buffers[kBuffers];
  unsigned char** table = nullptr;
  CHECK(cudaMalloc(&table, sizeof buffers));
  for (unsigned char*& buffer : buffers) {
    CHECK(cudaMalloc(&buffer, kBytes));
    CHECK(cudaMemset(buffer, 0, kBytes));
  }
  CHECK(cudaMemcpy(table, buffers, sizeof buffers, cudaMemcpyHostToDevice));
  for (unsigned turn = 0; turn < 100 * kBuffers; ++turn) {
    const unsigned buffer = turn % kBuffers;
    reread<<<256, 256>>>(reinterpret_cast<unsigned*>(buffers[buffer]));
    if (random() % 5 != 0) continue;
    const unsigned places[] = {0, kBytes - 1, static_cast<unsigned>(random() % kBytes)};
    const unsigned place = places[std::min<unsigned>(random() % 8, 2)];
    const auto bit = static_cast<unsigned char>(1U << (random() % 8));
    flip<<<1, 1>>>(table, buffer, place, bit);
    expected[buffer * kBytes + place] ^= bit;
  }
  std::vector<unsigned char> found(expected.size());
  for (unsigned i = 0; i < kBuffers; ++i)
    CHECK(cudaMemcpy(&found[i * kBytes], buffers[i], kBytes, cudaMemcpyDeviceToHost));
  return found == expected ? 0 : 1;
}
