#include "model/edits.h"

#include <algorithm>

namespace unstall {

Nanos Editor::selected_lead(NodeId id) const {
  Nanos time = 0;
  if (!model.graph.nodes[id].in_step) return 0;
  for (const Slice& slice : model.graph.slices_of(id)) time += selected[slice.path] ? slice.time : 0;
  // An earlier fix may have shortened the gap; all its parts are taken to have shrunk alike.
  const Nanos lead = model.graph.nodes[id].lead;
  return scenario.lead[id] == lead ? time : scaled(time, ratio(scenario.lead[id], lead));
}

Nanos Editor::shorten(Nanos& time, Nanos by) {
  by = std::clamp<Nanos>(by, 0, std::max<Nanos>(time, 0));
  time -= by;
  return by;
}

NodeId Editor::wait_of(NodeId call) const {
  const auto& nodes = model.graph.nodes;
  NodeId id = call + 1;
  while (id < nodes.size() && nodes[id].kind == NodeKind::work) ++id;
  return id < nodes.size() && nodes[id].kind == NodeKind::wait ? id : kNone;
}

void Editor::remove_work(NodeId id) {
  scenario.flags[id] |= Scenario::kRemoved;
  scenario.duration[id] = scenario.lead[id] = 0;
}

void Editor::remove_call(NodeId id) {
  scenario.flags[id] |= Scenario::kRemoved;
  scenario.duration[id] = 0;
  if (const NodeId wait = wait_of(id); wait != kNone) scenario.flags[wait] |= Scenario::kRemoved;
}

Nanos longest_dispatch_gap(const Graph& graph) { return std::max(100 * kMicrosecond, 10 * graph.latencies.host_gap); }

Nanos longest_glue(const Graph& graph) { return std::max(kMillisecond, 5 * longest_dispatch_gap(graph)); }

bool is_host_work(const Model& model, const Node& node, const Slice& slice) {
  if (node.lead <= longest_dispatch_gap(model.graph)) return false;
  return node.lead > longest_glue(model.graph) || model.paths[slice.path].kind != PathKind::op ||
         model.paths.user_place(slice.path) != model.paths.user_place(node.path);
}

bool is_blocking_sync(const Model& model, NodeId wait) {
  const Node& node = model.graph.nodes[wait];
  if (node.kind != NodeKind::wait || model.graph.edges_of(wait).front().kind != EdgeKind::sync) return false;
  const CallKind kind = model.call_of(node).kind;
  if (!submits_work(kind)) return is_sync(kind);
  const Node& own = model.graph.nodes[wait - 1];
  return own.kind != NodeKind::work || !is_large_pageable_copy(model.work_of(own)) ||
         model.work_of(own).direction != Direction::to_device;
}

bool is_pageable_copy(const Work& work) {
  return work.kind == WorkKind::copy && work.host_memory == Memory::pageable &&
         (work.direction == Direction::to_device || work.direction == Direction::to_host);
}

}  // namespace unstall
