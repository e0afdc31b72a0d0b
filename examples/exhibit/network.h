#pragma once

#include <cudnn.h>

#include <filesystem>
#include <functional>
#include <vector>

/// A convolutional network from one RGBA image of halves to another, on cuDNN. It never frees anything.
class Network {
 public:
  struct Design {
    const char* name;
    int window;
    std::vector<int> channels;  // of the hidden layers
  };

  static void write_random_weights(const std::filesystem::path& path, const Design& design);

  /// Both call `pause` between pieces of work.
  Network(const std::filesystem::path& path, const Design& design, int side, const std::function<void()>& pause);
  void dummy_run(const std::function<void()>& pause);

  void run(cudaArray_t from, cudaArray_t to);
  cudaStream_t stream() const { return stream_; }

 private:
  struct Layer {
    cudnnTensorDescriptor_t input = nullptr;
    cudnnTensorDescriptor_t output = nullptr;
    cudnnFilterDescriptor_t filter = nullptr;
    cudnnConvolutionDescriptor_t convolution = nullptr;
    cudnnConvolutionFwdAlgo_t algorithm{};
    void* weights = nullptr;
  };

  cudnnTensorDescriptor_t describe(int channels) const;
  void run_layer(std::size_t index);

  int side_;
  cudaStream_t stream_ = nullptr;
  cudnnHandle_t cudnn_ = nullptr;
  cudnnActivationDescriptor_t relu_ = nullptr;
  std::vector<Layer> layers_;
  void* buffers_[2] = {};
  void* workspace_ = nullptr;
  std::size_t workspace_bytes_ = 0;
};
