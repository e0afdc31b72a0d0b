// A plain CUDA particle simulation that allocates in its loop and analyses each frame on the host.
// Build: nvcc -O2 -g -o particles particles.cu   (-g gives the report its source lines)
#include <cstdio>
#include <vector>

constexpr int kCount = 1 << 20;
constexpr int kBlock = 256;

__global__ void pull(const float* position, float* force) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int k = 1; k <= 400; ++k) sum += __sinf(position[i] * k + i) / k;
  force[i] = sum;
}

__global__ void move(float* position, const float* force) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  position[i] += 1e-3F * force[i];
}

void advance(float* position) {
  float* force = nullptr;
  cudaMalloc(&force, kCount * sizeof(float));
  pull<<<kCount / kBlock, kBlock>>>(position, force);
  move<<<kCount / kBlock, kBlock>>>(position, force);
  cudaFree(force);
}

double energy(const std::vector<float>& position) {
  double sum = 0;
  for (const float x : position) sum += x * x;
  return sum;
}

int main() {
  float* position = nullptr;
  cudaMalloc(&position, kCount * sizeof(float));
  cudaMemset(position, 0, kCount * sizeof(float));
  std::vector<float> copy(kCount);
  double total = 0;
  for (int frame = 0; frame < 300; ++frame) {
    advance(position);
    cudaMemcpy(copy.data(), position, kCount * sizeof(float), cudaMemcpyDeviceToHost);
    total += energy(copy);
  }
  const cudaError_t error = cudaGetLastError();
  std::printf("energy %.1f, %s\n", total, cudaGetErrorString(error));
  return error == cudaSuccess ? 0 : 1;
}
