// Launches, captures and graphs. A kernel's handle is its name, and the shared memory that it asks for is its duration
// in microseconds. hooks.h lists the kernels that touch memory.
#include <array>
#include <atomic>
#include <list>
#include <map>
#include <span>

#include "gpu.h"

using namespace fake;

struct CUgraphNode_st {
  const char* name = nullptr;
  unsigned blocks = 0;
  unsigned microseconds = 0;
  std::array<std::uint64_t, 4> words{};
  std::array<void*, 4> pointers{};
};

struct CUgraph_st {
  std::list<CUgraphNode_st> nodes;
  bool spoilt = false;
};

namespace {

auto& graphs = *new std::list<CUgraph_st>;
auto& captures = *new std::map<CUstream, CUgraph>;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

constexpr unsigned kDepthOfASlowCall = 150;  // a launch of such a grid holds its thread for as many milliseconds
constexpr std::string_view kCompare = "unstall_compare";
constexpr std::string_view kDigest = "unstall_digest";

bool has_arguments(std::string_view name) {
  return name == kAdd || name == kAddThrough || name == kRead || name == kCheck || name == "hold" || name == "chase" ||
         name == "sweep" || name == "multiply" || name == kCompare || name == kDigest || name == kLayer ||
         name == kProduct || name == kElementwise;
}

std::vector<Range> ranges_of(const CUgraphNode_st& kernel, int device) {
  const auto [address, bytes, value, count] = kernel.words;
  if (kernel.name != kAddThrough) return {{address, bytes}};
  std::vector<Range> ranges;
  each_cell({address, count * kCell}, device, [&, size = bytes](std::uint64_t& cell) {
    ranges.push_back({cell, size});
  });
  return ranges;
}

void run(const CUgraphNode_st& kernel, int device) {
  const std::uint64_t value = kernel.words[2];
  const bool checks = kernel.name == kCheck;
  for (const Range& range : ranges_of(kernel, device)) {
    if (kernel.name == kRead) return void(bytes_on_host(range));
    each_cell(range, device, [&](std::uint64_t& cell) {
      if (checks && cell != value) fault("a cell holds " + std::to_string(cell) + ", not " + std::to_string(value));
      if (!checks) cell = kernel.words[3] == kOverwrite ? value : cell + value;
    });
  }
}

Work comparison(const std::array<std::uint64_t, 4>& words, int device, Operation operation) {
  std::vector<Range> ranges{{words[0], words[2]}, {words[1], words[2]}};
  const auto compare = [=] {
    std::array<std::vector<std::uint64_t>, 2> cells;
    for (const std::size_t side : {0, 1})
      each_cell(ranges[side], device, [&](std::uint64_t& cell) { cells.at(side).push_back(cell); });
    if (cells[0] != cells[1]) *reinterpret_cast<std::uint32_t*>(words[3]) = 1;
  };
  return {.duration = 20'000, .operation = operation, .touches = [=] { return ranges; }, .effect = compare};
}

Work digest(const std::array<std::uint64_t, 4>& words, int device, Operation operation) {
  const Range range{words[0], words[2]};
  const auto sum_up = [=] {
    std::uint64_t sum = 0;
    each_cell(range, device, [&](std::uint64_t& cell) { sum = sum * 1'000'003 + cell; });
    *reinterpret_cast<std::uint64_t*>(words[3]) = sum;
  };
  return {.duration = 20'000, .operation = operation, .touches = [=] { return std::vector{range}; }, .effect = sum_up};
}

Work layer(const CUgraphNode_st& kernel, int device, Operation operation) {
  const Range weights{kernel.words[0], kernel.words[1]};
  const Range output{kernel.words[2], kCell};
  const auto flaw = static_cast<LayerFlaw>(kernel.words[3] % kCell);  // it may be added to an address
  const auto compute = [=] {
    std::uint64_t sum = flaw == LayerFlaw::uses_address ? weights.address : 0;
    each_cell(weights, device, [&](std::uint64_t& cell) { sum += flaw == LayerFlaw::writes_weights ? ++cell : cell; });
    each_cell(output, device, [&](std::uint64_t& cell) { cell = cell * 31 + sum; });
    if (flaw != LayerFlaw::counts_elsewhere) return;
    each_cell({output.address + kCell, kCell}, device, [&](std::uint64_t& counter) {
      each_cell({counter, kCell}, device, [](std::uint64_t& cell) { ++cell; });
    });
  };
  return {
      .duration = std::uint64_t{kernel.microseconds} * 1000 + kLayerPasses * bytes_on_host(weights) / kLinkBytesPerNs,
      .operation = operation,
      .touches =
          [=] {
            return std::vector{weights, output};
          },
      .effect = compute};
}

Work combination(const CUgraphNode_st& kernel, int device, Operation operation) {
  Work work{.duration = std::uint64_t{kernel.microseconds} * 1000, .operation = operation};
  std::vector<Range> ranges;
  for (std::uint64_t index = 0, sizes = kernel.words[3]; index < 3; ++index, sizes /= kSizeLimit) {
    if (sizes % kSizeLimit == 0) continue;
    ranges.push_back({kernel.words.at(index), sizes % kSizeLimit << 20U});
    const std::uint64_t passes = kernel.name == kProduct && index < 2 ? kLayerPasses : 1;
    work.duration += passes * bytes_on_host(ranges.back()) / kLinkBytesPerNs;
  }
  work.touches = [=] { return ranges; };
  work.effect = [=] {
    std::vector<std::uint64_t> cells;
    for (const Range& operand : std::span(ranges).first(ranges.size() - 1))
      each_cell({operand.address, kCell}, device, [&](std::uint64_t& cell) { cells.push_back(cell); });
    each_cell({ranges.back().address, kCell}, device, [&](std::uint64_t& cell) { cell = combined(cells); });
  };
  return work;
}

void submit(const CUgraphNode_st& kernel, CUstream stream, std::uint32_t correlation) {
  if (run_probe_kernel(kernel.name, kernel.words, stream)) return;
  Work work{.duration = std::uint64_t{kernel.microseconds} * 1000,
            .operation = {.correlation = correlation, .kernel = kernel.name, .blocks = kernel.blocks}};
  if (kernel.name == kCompare) {
    work = comparison(kernel.words, device_of(current_context()), work.operation);
  } else if (kernel.name == kDigest) {
    work = digest(kernel.words, device_of(current_context()), work.operation);
  } else if (kernel.name == kLayer) {
    work = layer(kernel, device_of(current_context()), work.operation);
  } else if (kernel.name == kProduct || kernel.name == kElementwise) {
    work = combination(kernel, device_of(current_context()), work.operation);
  } else if (has_arguments(kernel.name)) {
    const int device = device_of(current_context());
    const std::uint64_t passes = kernel.name == kRead ? kernel.words[2] : 1;
    for (const Range& range : ranges_of(kernel, device))
      work.duration += passes * bytes_on_host(range) / kLinkBytesPerNs;
    work.touches = [=] { return ranges_of(kernel, device); };
    work.effect = [=] { run(kernel, device); };
  }
  enqueue(stream, std::move(work));
}

}  // namespace

bool fake::is_capturing(CUstream stream) { return captures.contains(stream); }

void fake::disturb_captures(bool relaxable) {
  if (relaxable && capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const auto& [stream, graph] : captures) graph->spoilt = true;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned /*y*/, unsigned depth, unsigned /*x*/,
                        unsigned /*y*/, unsigned /*z*/, unsigned microseconds, CUstream stream, void** arguments,
                        void** extra) {
  CUgraphNode_st kernel{reinterpret_cast<const char*>(function), blocks, microseconds};
  for (std::size_t i = 0; i < kernel.words.size() && has_arguments(kernel.name); ++i)
    kernel.words.at(i) =
        *(arguments != nullptr ? static_cast<std::uint64_t*>(arguments[i]) : static_cast<std::uint64_t*>(extra[1]) + i);
  const auto launch = [&](std::uint32_t correlation) {
    if (depth == kDepthOfASlowCall) wait_until(now() + std::uint64_t{depth} * 1'000'000);
    const Inside inside;
    if ((kernel.name == kCompare || kernel.name == kDigest) && should_fail()) return CUDA_ERROR_OUT_OF_MEMORY;
    note_first_launch(function);
    is_capturing(stream) ? captures[stream]->nodes.push_back(kernel) : submit(kernel, stream, correlation);
    return CUDA_SUCCESS;
  };
  return traced("cuLaunchKernel", nullptr, launch, kernel.name);
}

CUresult cuFuncGetParamInfo(CUfunction function, std::size_t index, std::size_t* offset, std::size_t* bytes) {
  if (index >= 4 || !has_arguments(reinterpret_cast<const char*>(function))) return CUDA_ERROR_INVALID_VALUE;
  *offset = 8 * index;
  *bytes = 8;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  *name = reinterpret_cast<const char*>(function);
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  const Inside inside;
  captures[stream] = &graphs.emplace_back();
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  const Inside inside;
  captures.erase(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const Inside inside;
  *status = is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const Inside inside;
  *graph = captures.extract(stream).mapped();
  return (*graph)->spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  *executable = reinterpret_cast<CUgraphExec>(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const Inside inside;
  for (const CUgraphNode_st& node : reinterpret_cast<CUgraph>(executable)->nodes) submit(node, stream, 0);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec /*executable*/, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* kernel) {
  const Inside inside;
  for (std::size_t i = 0; i < node->words.size(); ++i)
    node->words.at(i) = *static_cast<std::uint64_t*>(kernel->kernelParams[i]);
  return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  *count = graph->nodes.size();
  for (CUgraphNode_st& node : graph->nodes) {
    if (nodes != nullptr) *nodes++ = &node;
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode /*node*/, CUgraphNodeType* type) {
  *type = CU_GRAPH_NODE_TYPE_KERNEL;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* kernel) {
  for (std::size_t i = 0; i < node->words.size(); ++i) node->pointers.at(i) = &node->words.at(i);
  *kernel = {.func = reinterpret_cast<CUfunction>(const_cast<char*>(node->name)),
             .kernelParams = node->pointers.data()};
  return CUDA_SUCCESS;
}
