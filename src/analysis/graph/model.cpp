#include "analysis/graph/model.h"

#include "analysis/graph/captured_scopes.h"
#include "analysis/graph/demands.h"
#include "analysis/graph/graph_builder.h"
#include "analysis/graph/pacing.h"
#include "analysis/graph/profiler_stalls.h"
#include "analysis/graph/step_times.h"
#include "trace/launches.h"
#include "trace/notes.h"

namespace unstall {
namespace {

template <class Item>
std::vector<Item> first(const std::vector<Item>& items, std::size_t count) {
  return {items.begin(), items.begin() + static_cast<std::ptrdiff_t>(count)};
}

/// Nodes depend only on earlier ones, so any first part of a graph is a graph.
Graph first_steps(const Graph& whole, std::size_t count) {
  const NodeId end = whole.steps[count - 1].end + 1;
  return {.nodes = first(whole.nodes, end),
          .edges = first(whole.edges, whole.nodes[end].first_edge),
          .slices = first(whole.slices, whole.nodes[end].first_slice),
          .steps = first(whole.steps, count),
          .unseen_calls = whole.unseen_calls,
          .demands = whole.demands,
          .latencies = whole.latencies,
          .origin = whole.origin,
          .streams = whole.streams,
          .connections = whole.connections};
}

}  // namespace

Model::Model(const Process& recorded, const ModelOptions& options)
    : process(recorded), probed(options.probed), occupancy(recorded), traits(traits_of(recorded)) {
  const std::vector<std::uint32_t> launches = find_launches(process);
  Lanes lanes = find_lanes(process, launches);
  steps = find_steps(process, launches, lanes, options.step);
  GraphDraft draft = build_graph(process, launches, lanes, steps, paths);
  // A watcher's steps keep their waits, as in its messages.
  if (steps.requests.empty() && (options.frame || !notes::is_watched(process)))
    pacing = cut_out_pacing(draft, paths, options.frame, steps);
  if (pacing) {
    draft = {};
    draft = build_graph(process, launches, lanes, steps, paths);
  }
  group_steps(process, launches, steps);
  measured = step_times(draft.graph, draft.ends);
  service = service_of(draft.graph, draft.ends);
  draft.graph.demands = measure_demands(process, traits, draft);
  remove_profiler_stalls(process, draft);
  graph = std::move(draft.graph);
  add_captured_scopes(process, launches, graph, paths);
  set_up = find_set_up(*this);
}

Model::Model(const Model& whole, std::size_t count)
    : process(whole.process),
      probed(whole.probed),
      steps(whole.steps),
      pacing(whole.pacing),
      paths(whole.paths.copy()),
      graph(first_steps(whole.graph, count)),
      occupancy(process),
      traits(whole.traits),
      set_up(whole.set_up),
      measured(first(whole.measured, count)) {
  steps.list.resize(count);
  std::erase_if(set_up.costs, [&](const SetUp::Cost& cost) { return cost.id >= graph.nodes.size(); });
}

}  // namespace unstall
