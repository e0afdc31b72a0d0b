// A model whose layers reread their weights. It works its own result out on the host, and fails if the GPU's differs.
#include <utility>

#include "buffers.h"

using namespace fake;

namespace {

constexpr unsigned kLayerMicroseconds = 300;

CUdeviceptr output = 0;
CUdeviceptr counter = 0;
CUdeviceptr table = 0;
std::uint64_t expected = 0;
std::uint64_t layers_counted = 0;
std::uint64_t fourth_word = 0;
CUdeviceptr pinned = 0;
bool passes_end = false;
long written_unseen = -1;  // the layer whose weights change through the table, just before their use

void make_model(long layers) {
  for (CUdeviceptr* address : {&output, &counter, &table}) require(cuMemAlloc(address, 2 * kMiB));
  if (pinned != 0) counter = pinned;
  require(cuMemcpyHtoD(output + kCell, &counter, sizeof counter));
  for (long i = 0; i < layers; ++i) allocate(16);
}

void map_pinned(long /*unused*/) {
  const CUmemAllocationProp on_host{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                    .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA}};
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle = 0;
  require(cuMemCreate(&handle, 2 * kMiB, &on_host, 0));
  require(cuMemAddressReserve(&pinned, 2 * kMiB, 0, 0, 0));
  require(cuMemMap(pinned, 2 * kMiB, 0, handle, 0));
  require(cuMemSetAccess(pinned, 2 * kMiB, &access, 1));
}

void run_layer(Buffer& weights, CUstream stream) {
  launch(kLayer,
         {weights.address, weights.bytes, output, passes_end ? weights.address + weights.bytes : pinned + fourth_word},
         stream, kLayerMicroseconds);
  const auto flaw = static_cast<LayerFlaw>(fourth_word);
  if (flaw == LayerFlaw::writes_weights) ++weights.value;
  if (flaw == LayerFlaw::counts_elsewhere) ++layers_counted;
  expected =
      expected * 31 + weights.value * (weights.bytes / kCell) + (flaw == LayerFlaw::uses_address ? weights.address : 0);
}

/// The table holds every layer's address, one to a cell.
void add_through_table(std::size_t layer) {
  launch(kAddThrough, {table + layer * kCell, buffers[layer].bytes, 1, 1});
  ++buffers[layer].value;
}

void run_steps(long steps, CUstream stream = nullptr) {
  for (long step = 0; step < steps; ++step) {
    for (std::size_t layer = 0; layer < buffers.size(); ++layer) {
      if (written_unseen > 0 && layer % written_unseen == 0) add_through_table(layer);
      run_layer(buffers[layer], stream);
    }
    require(cuStreamSynchronize(stream));
  }
}

void fill_table(long /*unused*/) {
  for (std::size_t layer = 0; layer < buffers.size(); ++layer)
    require(cuMemcpyHtoD(table + layer * kCell, &buffers[layer].address, sizeof(CUdeviceptr)));
}

void add_on(CUstream stream) {
  for (Buffer& buffer : buffers) add(buffer, stream);
  require(cuStreamSynchronize(stream));
}

void add_unseen(long /*unused*/) {
  for (std::size_t layer = 0; layer < buffers.size(); ++layer) add_through_table(layer);
}

void copy_weights(long /*unused*/) {
  for (std::size_t layer = 0; layer + 1 < buffers.size(); ++layer) {
    while (cuMemcpyAsync(buffers[layer].address, buffers[layer + 1].address, buffers[layer].bytes, nullptr) != 0)
      require(failures_expected);
    buffers[layer].value = buffers[layer + 1].value;
  }
}

void add_in_graph(long /*unused*/) {
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  require(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (Buffer& buffer : buffers) add(buffer, stream);
  require(cuStreamEndCapture(stream, &graph));
  require(cuGraphInstantiate(&executable, graph, 0));
  require(cuGraphLaunch(executable, nullptr));
}

void free_layers(long in_stream_order) {
  for (const Buffer& buffer : std::exchange(buffers, {}))
    require(in_stream_order != 0 ? cuMemFreeAsync(buffer.address, nullptr) : cuMemFree(buffer.address));
}

void check_results(long /*unused*/) {
  check({output, kCell, expected});
  check({counter, kCell, layers_counted});
  check_all(0);
}

}  // namespace

int main(int count, char** words) {
  enter_device(0);
  return run_script(count, words,
                    with_buffer_commands(
                        {{"model", make_model},
                         {"steps", [](long steps) { run_steps(steps); }},
                         {"steps-on-new-stream", [](long steps) { run_steps(steps, new_stream()); }},
                         {"flaw", [](long flaw) { fourth_word = flaw; }},
                         {"pass-end", [](long) { passes_end = true; }},
                         {"pass-pinned", map_pinned},
                         {"table", fill_table},
                         {"write-unseen-in-loop", [](long every) { written_unseen = every; }},
                         {"add", [](long) { add_on(nullptr); }},
                         {"add-on-new-stream", [](long) { add_on(new_stream()); }},
                         {"add-unseen", add_unseen},
                         {"add-in-graph", add_in_graph},
                         {"copy", copy_weights},
                         {"free", free_layers},
                         {"vram-only", [](long value) { hint_last(UNSTALL_HINT_VRAM_ONLY, value); }},
                         {"failures", [](long odds) { failures_expected = true, fail_one_call_in(odds); }},
                         {"release", [](long) { require(cuCtxSynchronize()), require(cuDevicePrimaryCtxRelease(0)); }},
                         {"verify", check_results}}));
}
