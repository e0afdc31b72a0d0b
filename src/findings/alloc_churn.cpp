#include <fmt/core.h>

#include "base/units.h"
#include "findings/sites.h"

namespace unstall {
namespace {

/// Fewer are a program setting itself up.
constexpr std::size_t kFewestCalls = 4;

const Call* allocator_call(const Context& context, const Node& node) {
  if (!context.counts(node) || node.kind != NodeKind::call) return nullptr;
  const Call& call = context.model.call_of(node);
  return call.kind == CallKind::allocate || call.kind == CallKind::free || call.kind == CallKind::pool ? &call
                                                                                                       : nullptr;
}

}  // namespace

Findings find_alloc_churn(const Context& context) {
  const Model& model = context.model;
  SiteSearch search(context, Grain::range);
  std::size_t frees = 0;
  for (const Node& node : model.graph.nodes) {
    const Call* call = allocator_call(context, node);
    if (call == nullptr) continue;
    search.weigh(node.path, call->end - call->start);
    frees += call->kind != CallKind::allocate ? 1 : 0;
  }
  // With nothing freed, a cache is still filling.
  if (frees < kFewestCalls / 2 && model.steps.list.size() < 5) return {};
  Findings findings;
  for (const Site& site : search.find(FixKind::pool)) {
    std::size_t calls = 0;
    std::size_t pooled = 0;
    Nanos time = 0;
    for (const Node& node : model.graph.nodes) {
      const Call* call = allocator_call(context, node);
      if (call == nullptr || !site.selected[node.path]) continue;
      ++calls;
      pooled += call->kind == CallKind::pool ? 1 : 0;
      time += call->end - call->start;
    }
    if (calls < kFewestCalls) continue;
    const double per_step = context.per_step(static_cast<double>(calls));
    Finding finding = search.describe(site, "alloc-churn", {FixKind::pool, site.target, {}});
    finding.summary = fmt::format("{}{} to allocate or free memory, {} in all; a free also waits for the GPU.",
                                  count_text(per_step, "call", "calls"), context.a_step(),
                                  time_text(static_cast<Nanos>(context.per_step(static_cast<double>(time)))));
    finding.advice = 2 * pooled > calls ? "Let the pool keep its memory: raise cudaMemPoolAttrReleaseThreshold."
                     : context.framework == Framework::pytorch
                         ? "Do not call empty_cache() in the loop; for varying shapes set "
                           "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
                     : context.framework == Framework::cupy
                         ? "Leave CuPy's memory pool on, and do not call free_all_blocks() in the loop."
                         : "Allocate once before the loop and reuse the buffers, or use cudaMallocAsync.";
    finding.evidence = {{"calls_per_step", per_step}, {"call_ms_per_step", context.per_step(to_ms(time))}};
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace unstall
