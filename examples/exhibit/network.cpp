#include "network.h"

#include <cuda_fp16.h>
#include <unstall/errors.h>

#include <algorithm>
#include <fstream>
#include <random>

namespace {

constexpr int kRgba = 4;
constexpr float kOne = 1;
constexpr float kZero = 0;

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw std::runtime_error(std::string("cuDNN: ") + cudnnGetErrorString(status));
}

/// Each layer's input and output channels.
std::vector<std::pair<int, int>> layers_of(const Network::Design& design) {
  std::vector<std::pair<int, int>> layers = {{kRgba, kRgba}};
  for (const int channels : design.channels) layers.back().second = channels, layers.emplace_back(channels, kRgba);
  return layers;
}

}  // namespace

void Network::write_random_weights(const std::filesystem::path& path, const Design& design) {
  std::ofstream file(path, std::ios::binary);
  std::minstd_rand random(1);
  for (const auto& [in, out] : layers_of(design)) {
    const int inputs = in * design.window * design.window;
    std::normal_distribution<float> weights(0, std::sqrt(2.0F / static_cast<float>(inputs)));
    for (int i = 0; i < inputs * out; ++i) {
      const __half weight = __float2half(weights(random));
      file.write(reinterpret_cast<const char*>(&weight), sizeof weight);
    }
  }
}

cudnnTensorDescriptor_t Network::describe(int channels) const {
  cudnnTensorDescriptor_t tensor = nullptr;
  check(cudnnCreateTensorDescriptor(&tensor));
  check(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NHWC, CUDNN_DATA_HALF, 1, channels, side_, side_));
  return tensor;
}

Network::Network(const std::filesystem::path& path, const Design& design, int side, const std::function<void()>& pause)
    : side_(side) {
  UNSTALL_CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  check(cudnnCreate(&cudnn_));
  check(cudnnSetStream(cudnn_, stream_));
  check(cudnnCreateActivationDescriptor(&relu_));
  check(cudnnSetActivationDescriptor(relu_, CUDNN_ACTIVATION_RELU, CUDNN_NOT_PROPAGATE_NAN, 0));
  std::ifstream file(path, std::ios::binary);
  const int window = design.window;
  for (const auto& [in, out] : layers_of(design)) {
    pause();
    Layer& layer = layers_.emplace_back(Layer{describe(in), describe(out)});
    check(cudnnCreateFilterDescriptor(&layer.filter));
    check(cudnnSetFilter4dDescriptor(layer.filter, CUDNN_DATA_HALF, CUDNN_TENSOR_NHWC, out, in, window, window));
    check(cudnnCreateConvolutionDescriptor(&layer.convolution));
    check(cudnnSetConvolution2dDescriptor(layer.convolution, window / 2, window / 2, 1, 1, 1, 1,
                                          CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check(cudnnSetConvolutionMathType(layer.convolution, CUDNN_TENSOR_OP_MATH));
    cudnnConvolutionFwdAlgoPerf_t best{};
    int found = 0;
    std::size_t needed = 0;
    check(cudnnGetConvolutionForwardAlgorithm_v7(cudnn_, layer.input, layer.filter, layer.convolution, layer.output, 1,
                                                 &found, &best));
    check(cudnnGetConvolutionForwardWorkspaceSize(cudnn_, layer.input, layer.filter, layer.convolution, layer.output,
                                                  best.algo, &needed));
    layer.algorithm = best.algo;
    workspace_bytes_ = std::max(workspace_bytes_, needed);
    std::vector<char> weights(sizeof(__half) * in * out * window * window);
    if (!file.read(weights.data(), std::ssize(weights))) throw std::runtime_error("cannot read " + path.string());
    UNSTALL_CHECK(cudaMalloc(&layer.weights, weights.size()));
    UNSTALL_CHECK(cudaMemcpyAsync(layer.weights, weights.data(), weights.size(), cudaMemcpyHostToDevice, stream_));
    UNSTALL_CHECK(cudaStreamSynchronize(stream_));
  }
  const int widest = *std::max_element(design.channels.begin(), design.channels.end());
  for (void*& buffer : buffers_) UNSTALL_CHECK(cudaMalloc(&buffer, sizeof(__half) * widest * side * side));
  UNSTALL_CHECK(cudaMalloc(&workspace_, workspace_bytes_));
}

void Network::run_layer(std::size_t index) {
  const Layer& layer = layers_[index];
  void* out = buffers_[(index + 1) % 2];
  check(cudnnConvolutionForward(cudnn_, &kOne, layer.input, buffers_[index % 2], layer.filter, layer.weights,
                                layer.convolution, layer.algorithm, workspace_, workspace_bytes_, &kZero, layer.output,
                                out));
  check(cudnnActivationForward(cudnn_, relu_, &kOne, layer.output, out, &kZero, layer.output, out));
}

void Network::dummy_run(const std::function<void()>& pause) {
  for (std::size_t index = 0; index < layers_.size(); ++index) {
    pause();
    run_layer(index);
    UNSTALL_CHECK(cudaStreamSynchronize(stream_));
  }
}

void Network::run(cudaArray_t from, cudaArray_t to) {
  const std::size_t row = sizeof(__half) * kRgba * side_;
  UNSTALL_CHECK(
      cudaMemcpy2DFromArrayAsync(buffers_[0], row, from, 0, 0, row, side_, cudaMemcpyDeviceToDevice, stream_));
  for (std::size_t index = 0; index < layers_.size(); ++index) run_layer(index);
  UNSTALL_CHECK(cudaMemcpy2DToArrayAsync(to, 0, 0, buffers_[layers_.size() % 2], row, row, side_,
                                         cudaMemcpyDeviceToDevice, stream_));
}
