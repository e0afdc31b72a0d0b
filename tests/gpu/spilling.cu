// Threads write through pointer tables, which the shim cannot see, while memory moves. Every byte is checked.
#include <random>
#include <thread>
#include <vector>

#include "check.h"

constexpr int kBuffers = 8;
constexpr unsigned kWords = 10U << 20U;  // 40 MiB, so that each spans two chunks

__host__ __device__ unsigned pattern(int buffer, unsigned index) { return (index + 1) * 2654435761U + buffer; }

__global__ void change(unsigned* const* table, int buffer, bool first) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < kWords; i += gridDim.x * blockDim.x)
    table[buffer][i] = first ? pattern(buffer, i) : table[buffer][i] + 0x01010101;
}

/// It rereads, which makes the shim stage its argument.
__global__ void verify(const volatile unsigned* words, int buffer, unsigned changes) {
  for (int pass = 0; pass < 4; ++pass) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < kWords; i += gridDim.x * blockDim.x) {
      if (words[i] != pattern(buffer, i) + 0x01010101 * changes) __trap();
    }
  }
}

/// The driver takes a spilled chunk for host memory, so a copy may go another way there than in VRAM.
void copy_out_and_back(unsigned* words, unsigned* through, int buffer, unsigned changes, cudaStream_t stream) {
  CHECK(cudaMemcpyAsync(through, words, 4 * kWords, cudaMemcpyDeviceToHost, stream));
  CHECK(cudaMemsetAsync(words, 0, 4 * kWords, stream));
  CHECK(cudaStreamSynchronize(stream));
  for (unsigned i = 0; i < kWords; ++i)
    CHECK(through[i] == pattern(buffer, i) + 0x01010101 * changes ? cudaSuccess : cudaErrorInvalidValue);
  CHECK(cudaMemcpyAsync(words, through, 4 * kWords, cudaMemcpyHostToDevice, stream));
}

void work(unsigned seed) {
  std::minstd_rand random(seed);
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  unsigned* buffers[kBuffers];
  unsigned changes[kBuffers] = {};
  unsigned** table = nullptr;
  for (int i = 0; i < kBuffers; ++i)
    CHECK(i % 2 ? cudaMalloc(buffers + i, 4 * kWords) : cudaMallocAsync(buffers + i, 4 * kWords, stream));
  CHECK(cudaMalloc(&table, sizeof buffers));
  CHECK(cudaMemcpyAsync(table, buffers, sizeof buffers, cudaMemcpyHostToDevice, stream));
  for (int i = 0; i < kBuffers; ++i) change<<<256, 256, 0, stream>>>(table, i, true);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t change_first = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  change<<<256, 256, 0, stream>>>(table, 0, false);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&change_first, graph));
  for (int turn = 0; turn < 300; ++turn) {
    const int changed = random() % kBuffers;
    const int checked = random() % kBuffers;
    if (changed == 0) CHECK(cudaGraphLaunch(change_first, stream));
    if (changed != 0) change<<<256, 256, 0, stream>>>(table, changed, false);
    ++changes[changed];
    verify<<<256, 256, 0, stream>>>(buffers[checked], checked, changes[checked]);
    if (turn % 16 == 0) CHECK(cudaStreamSynchronize(stream));
  }
  std::vector<unsigned> pageable(kWords);
  unsigned* pinned = nullptr;
  CHECK(cudaMallocHost(&pinned, 4 * kWords));
  for (int i = 0; i < kBuffers; ++i) {
    for (unsigned* through : {pageable.data(), pinned}) copy_out_and_back(buffers[i], through, i, changes[i], stream);
    cudaPointerAttributes attributes{};
    CHECK(cudaPointerGetAttributes(&attributes, buffers[i]));
    CHECK(attributes.type == cudaMemoryTypeDevice ? cudaSuccess : cudaErrorInvalidValue);
    verify<<<256, 256, 0, stream>>>(buffers[i], i, changes[i]);
  }
  CHECK(cudaStreamSynchronize(stream));
}

int main() {
  std::vector<std::thread> threads;
  for (unsigned seed = 1; seed <= 4; ++seed) threads.emplace_back(work, seed);
  for (std::thread& thread : threads) thread.join();
}
