#include <fmt/core.h>

#include "base/units.h"
#include "findings/sites.h"
#include "model/costs.h"
#include "model/edits.h"

namespace unstall {
namespace {

bool is_slow_copy(const Context& context, const Node& node) {
  return context.counts(node) && node.kind == NodeKind::work && is_large_pageable_copy(context.model.work_of(node));
}

}  // namespace

Findings find_pageable_copies(const Context& context) {
  const Model& model = context.model;
  SiteSearch search(context, Grain::line);
  for (NodeId id = 0; id < model.graph.nodes.size(); ++id) {
    const Node& node = model.graph.nodes[id];
    if (!is_slow_copy(context, node)) continue;
    const NodeId launch = model.launch_of(id);
    const Call* call = launch == kNone ? nullptr : &model.call_of(model.graph.nodes[launch]);
    search.weigh(node.path, std::max(node.duration, call == nullptr ? 0 : call->end - call->start));
  }
  Findings findings;
  for (const Site& site : search.find(FixKind::pin)) {
    double copies = 0;
    double bytes = 0;
    Nanos time = 0;
    for (const Node& node : model.graph.nodes) {
      if (!is_slow_copy(context, node) || !site.selected[node.path]) continue;
      ++copies;
      bytes += static_cast<double>(model.work_of(node).bytes);
      time += node.duration;
    }
    const double pinned = pinned_rate(model, Direction::to_device);
    Finding finding = search.describe(site, "pageable-copy", {FixKind::pin, site.target, {}});
    finding.summary =
        fmt::format("{}{} of pageable memory at {:.1f} GB/s, blocking the host; pinned, about {:.0f} GB/s.",
                    bytes_text(context.per_step(bytes)), context.a_step(), ratio(bytes, time), pinned);
    constexpr std::array<std::string_view, 4> kAdvice = {
        "Allocate the host buffer once with cudaMallocHost, and copy with cudaMemcpyAsync.",
        "Pin it (DataLoader's pin_memory=True, or pin_memory() once) and copy with non_blocking=True.",
        "Keep the host array in pinned memory (cupyx.empty_pinned), made once.",
        "Keep the data on the device, or start jax.device_put a step ahead."};
    finding.advice = kAdvice[static_cast<std::size_t>(context.framework)];
    finding.evidence = {{"copies_per_step", context.per_step(copies)},
                        {"bytes_per_step", context.per_step(bytes)},
                        {"gb_s", ratio(bytes, time)},
                        {"assumed_pinned_gb_s", pinned}};
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace unstall
