#include <fmt/core.h>

#include <set>

#include "base/units.h"
#include "findings/rules.h"
#include "model/statistics.h"

namespace unstall {
namespace {

constexpr std::uint32_t kMostConnections = 32;

std::optional<Finding> shared_queues(const Context& context) {
  const Graph& graph = context.model.graph;
  if (graph.connections == 0) return std::nullopt;
  const Fix fix{FixKind::connections, "", kMostConnections};
  const Nanos saving = graph.connections >= kMostConnections ? 0 : context.simulator.saving(fix);
  if (saving < context.threshold) return std::nullopt;
  const auto grids = context.model.resident_grids(context.model.process.work.front().device);
  return Finding{
      .kind = "false-serialization",
      .saving = saving,
      .fix = fix,
      .summary = fmt::format("{} streams share {}; a kernel that waits for its own stream blocks the others behind it.",
                             graph.streams, count_text(graph.connections, "hardware queue", "hardware queues")),
      .advice = fmt::format("Set CUDA_DEVICE_MAX_CONNECTIONS={}, or launch one kernel on each stream in turn.",
                            kMostConnections),
      .evidence = {{"streams", std::int64_t{graph.streams}},
                   {"connections", std::int64_t{graph.connections}},
                   {"resident_grid_limit", std::int64_t{grids}}}};
}

std::optional<Finding> default_stream(const Context& context) {
  const Model& model = context.model;
  std::set<std::uint32_t> legacy;
  for (const Stream& stream : model.process.streams) {
    if (stream.kind == StreamKind::legacy_default) legacy.insert(stream.id);
  }
  std::map<PathId, std::size_t> barriers;  // work on the default stream that others waited for, or that waited
  std::size_t count = 0;
  for (NodeId id = 0; id < model.graph.nodes.size() && !legacy.empty(); ++id) {
    for (const Edge& edge : model.graph.edges_of(id)) {
      if (edge.kind != EdgeKind::default_stream || !model.graph.nodes[id].in_step) continue;
      const bool waits = legacy.contains(model.work_of(model.graph.nodes[id]).stream);
      ++barriers[model.graph.nodes[waits ? id : edge.from].path];
      ++count;
    }
  }
  const Fix fix{FixKind::non_blocking, "", {}};
  const Nanos saving = count == 0 ? 0 : context.simulator.saving(fix);
  if (saving < context.threshold) return std::nullopt;
  const PathId path = largest_entry(barriers).first;
  const double per_step = context.per_step(static_cast<double>(count));
  return Finding{
      .kind = "false-serialization",
      .range = model.paths.text(model.paths.user_place(path)),
      .source = std::string(model.paths.nearest_source(path)),
      .saving = saving,
      .fix = fix,
      .summary = fmt::format("Work on the legacy default stream waits for all other streams, and they for it: {}{}.",
                             count_text(per_step, "time", "times"), context.a_step()),
      .advice =
          "Give that work a stream of its own, or create the others with cudaStreamNonBlocking. Order what does depend "
          "with events.",
      .evidence = {{"implicit_waits_per_step", per_step}}};
}

}  // namespace

Findings find_false_serialization(const Context& context) {
  Findings findings;
  for (const auto& finding : {shared_queues(context), default_stream(context)}) {
    if (finding) findings.push_back(*finding);
  }
  return findings;
}

}  // namespace unstall
