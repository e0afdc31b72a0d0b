// A stack of residual blocks whose activations share a few allocations, as under PyTorch's caching allocator.
#include "buffers.h"

using namespace fake;

namespace {

// The fake link has half of an H100's speed, and so have these.
constexpr unsigned kProductMicroseconds = 1700;
constexpr unsigned kElementwiseMicroseconds = 100;
constexpr std::uint64_t kWide = 128;  // MiB of a weight, and of what is inside a block
constexpr std::uint64_t kNarrow = 32;

struct Array {
  CUdeviceptr address = 0;
  std::uint64_t mib = 0;
};

std::vector<Array> weights;
Array input;
Array between;  // holds three narrow arrays
std::array<Array, 2> inside;
Array stale;      // is among the arguments of a kernel that does not touch it
Array workspace;  // a library allocates it, and no kernel uses it

/// Allocates the array at its first use. Its first cell then holds its address.
Array lazily(Array& array, std::uint64_t mib) {
  if (array.address != 0) return array;
  require(cuMemAlloc(&array.address, mib * kMiB));
  buffers.push_back({array.address, mib * kMiB});
  fill(array.address, kCell);
  array.mib = mib;
  return array;
}

void compute(std::string_view kernel, Array first, Array second, Array result) {
  launch(kernel, {first.address, second.address, result.address, pack_sizes(first.mib, second.mib, result.mib)},
         nullptr, kernel == kProduct ? kProductMicroseconds : kElementwiseMicroseconds, result.mib);
}

Array narrow(std::size_t index) { return {lazily(between, kWide).address + index * kNarrow * kMiB, kNarrow}; }

void make_stale(long weight) { stale.address = weights.at(weight).address; }

void make_model(long blocks) {
  weights.resize(2 * blocks);
  for (Array& weight : weights) lazily(weight, kWide);
}

void run_steps(long steps) {
  for (long step = 0; step < steps; ++step) {
    Array x = lazily(input, kNarrow);
    std::uint64_t expected = input.address;
    for (std::size_t block = 0; block < weights.size() / 2; ++block) {
      compute(kProduct, weights[2 * block], x, lazily(inside[0], kWide));
      lazily(workspace, kNarrow);
      compute(kElementwise, inside[0], stale, lazily(inside[1], kWide));
      compute(kProduct, weights[2 * block + 1], inside[1], narrow(0));
      compute(kElementwise, x, narrow(0), narrow(1 + block % 2));
      x = narrow(1 + block % 2);
      const std::uint64_t hidden = combined({combined({weights[2 * block].address, expected})});
      expected = combined({expected, combined({weights[2 * block + 1].address, hidden})});
    }
    check({x.address, kCell, expected});
    require(cuStreamSynchronize(nullptr));
  }
}

}  // namespace

int main(int count, char** words) {
  enter_device(0);
  return run_script(count, words,
                    with_buffer_commands({{"model", make_model}, {"steps", run_steps}, {"stale", make_stale}}));
}
