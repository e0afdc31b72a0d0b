#include <fmt/core.h>

#include "base/text.h"
#include "base/units.h"
#include "findings/sites.h"
#include "model/edits.h"
#include "model/names.h"

namespace unstall {
namespace {

struct Gaps {
  std::size_t count = 0;
  Nanos total = 0;
  Nanos longest = 0;
  NodeId after_longest = 0;
};

template <class Visit>
void each_long_gap(const Context& context, Visit visit) {
  const Graph& graph = context.model.graph;
  const Nanos shortest = longest_dispatch_gap(graph);
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (context.counts(graph.nodes[id]) && graph.nodes[id].kind != NodeKind::work && graph.nodes[id].lead > shortest)
      visit(id);
  }
}

Gaps gaps_in(const Context& context, const Site& site) {
  const Graph& graph = context.model.graph;
  Gaps gaps;
  each_long_gap(context, [&](NodeId id) {
    Nanos time = 0;
    for (const Slice& slice : graph.slices_of(id)) {
      time += site.selected[slice.path] && is_host_work(context.model, graph.nodes[id], slice) ? slice.time : 0;
    }
    gaps.count += 2 * time > longest_dispatch_gap(graph) ? 1 : 0;
    gaps.total += time;
    if (time > gaps.longest) gaps = {gaps.count, gaps.total, time, id};
  });
  return gaps;
}

std::string next_launch(const Model& model, NodeId id) {
  while (id < model.graph.nodes.size() && model.graph.nodes[id].kind != NodeKind::work) ++id;
  return id == model.graph.nodes.size()
             ? ""
             : short_kernel_name(work_name(model.process, model.work_of(model.graph.nodes[id])));
}

std::string advice_for(const std::string& place, Framework framework, bool located) {
  if (contains_any(place, {"_MultiProcessingDataLoaderIter", "DataLoader workers"})) {
    return "The DataLoader's workers fall behind: raise num_workers, keep them with persistent_workers=True, or decode "
           "on the GPU.";
  }
  if (contains(place, "DataLoader"))
    return "Load data in the background: DataLoader(num_workers=4 or more, pin_memory=True).";
  if (sounds_like_loading(place)) {
    return framework == Framework::pytorch
               ? "Prepare the next batch in the background (DataLoader workers, or a thread), or on the GPU."
               : "Prepare the next input on another thread while the GPU works on this one.";
  }
  return std::string("Move it to another thread, do it while queued GPU work runs, or cache its result.") +
         (located ? "" : " Mark the code with a range to see what it is.");
}

}  // namespace

Findings find_host_gaps(const Context& context) {
  const Graph& graph = context.model.graph;
  SiteSearch search(context, Grain::line);
  each_long_gap(context, [&](NodeId id) {
    for (const Slice& slice : graph.slices_of(id)) {
      if (is_host_work(context.model, graph.nodes[id], slice)) search.weigh(slice.path, slice.time);
    }
  });
  Findings findings;
  for (const Site& site : search.find(FixKind::offload_host)) {
    const Gaps gaps = gaps_in(context, site);
    if (gaps.count == 0) continue;
    const std::string inner = search.main_operator(site, true);
    const std::string outer = search.main_operator(site, false);
    const std::string next = next_launch(context.model, gaps.after_longest);
    const double per_step = context.per_step(static_cast<double>(gaps.count));
    const double ms_per_step = context.per_step(to_ms(gaps.total));
    Finding finding = search.describe(site, "host-gap", {FixKind::offload_host, site.target, {}});
    const bool located = context.model.paths[site.path].kind > PathKind::step;
    const std::string where = !inner.empty() && !site.target.ends_with(inner) ? ", mostly in " + inner
                              : !located && !next.empty()                     ? ", the longest before " + next
                                                                              : "";
    const std::string how_often =
        per_step < 0.95 ? percent_text(per_step) + " of the steps" : count_text(per_step, "gap", "gaps");
    finding.summary = fmt::format("The host makes no GPU call for {}{}, in {}{}.",
                                  time_text(static_cast<Nanos>(ms_per_step * 1e6)), context.a_step(), how_often, where);
    finding.advice = advice_for(fmt::format("{} > {} > {}", finding.range, outer, inner), context.framework, located);
    finding.evidence = {{"gaps_per_step", per_step},
                        {"host_ms_per_step", ms_per_step},
                        {"longest_gap_ms", to_ms(gaps.longest)},
                        {"operator", inner},
                        {"next_launch", next}};
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace unstall
