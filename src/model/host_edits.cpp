// The fixes that keep the host from holding the GPU up.
#include <algorithm>

#include "model/costs.h"
#include "model/edits.h"

namespace unstall {
namespace {

/// Reading a value back is a small copy and then a sync; without the sync there is no reason for the copy.
void remove_readback(Editor& editor, NodeId wait) {
  constexpr std::uint64_t kLargestValue = 4096;
  const Graph& graph = editor.model.graph;
  for (const Edge& edge : graph.edges_of(wait)) {
    const Work& work = editor.model.work_of(graph.nodes[edge.from]);
    const NodeId copy = editor.model.launch_of(edge.from);
    if (work.direction != Direction::to_host || work.bytes > kLargestValue || copy == kNone ||
        !editor.selects(graph.nodes[copy]))
      continue;
    editor.remove_work(edge.from);
    editor.remove_call(copy);
    Editor::shorten(editor.scenario.lead[copy], std::min(editor.selected_lead(copy), graph.latencies.host_gap));
  }
}

}  // namespace

std::size_t apply_no_sync(Editor& editor) {
  const Graph& graph = editor.model.graph;
  std::size_t removed = 0;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!editor.selects(node) || !is_blocking_sync(editor.model, id)) continue;
    ++removed;
    editor.scenario.flags[id] |= Scenario::kRemoved;
    if (is_sync(editor.model.call_of(node).kind)) editor.remove_call(node.previous);
    remove_readback(editor, id);
  }
  return removed;
}

std::size_t apply_offload_host(Editor& editor) {
  const Graph& graph = editor.model.graph;
  const Nanos longest = longest_dispatch_gap(graph);
  std::size_t gaps = 0;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.kind == NodeKind::work || !node.in_step || node.lead <= longest) continue;
    Nanos own = 0;
    for (const Slice& slice : graph.slices_of(id))
      own += editor.selected[slice.path] && is_host_work(editor.model, node, slice) ? slice.time : 0;
    own = std::min(scaled(own, ratio(editor.scenario.lead[id], node.lead)),
                   editor.scenario.lead[id] - graph.latencies.host_gap);
    gaps += Editor::shorten(editor.scenario.lead[id], own) > 0 ? 1 : 0;
  }
  return gaps;
}

std::size_t apply_pin(Editor& editor, std::optional<double> gb_per_s) {
  const double up = gb_per_s.value_or(pinned_rate(editor.model, Direction::to_device));
  const double down = gb_per_s.value_or(pinned_rate(editor.model, Direction::to_host));
  const Graph& graph = editor.model.graph;
  Scenario& scenario = editor.scenario;
  std::size_t pinned = 0;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.kind != NodeKind::work || !editor.selects(node) || !is_pageable_copy(editor.model.work_of(node))) continue;
    ++pinned;
    const Work& work = editor.model.work_of(node);
    if (work.bytes > 0) {
      const double transfer = static_cast<double>(work.bytes) / (work.direction == Direction::to_host ? down : up) +
                              static_cast<double>(kMicrosecond);
      scenario.duration[id] = static_cast<Nanos>(std::min(transfer, static_cast<double>(scenario.duration[id])));
    }
    const NodeId call = editor.model.launch_of(id);
    if (call == kNone) continue;
    scenario.flags[id] |= Scenario::kPromptLag;
    scenario.duration[call] = std::min(scenario.duration[call], 2 * graph.latencies.call);
    // Whoever reads a download must still wait for it, and a blocking copy still blocks.
    const bool still_waits =
        work.direction == Direction::to_host || editor.model.call_of(graph.nodes[call]).kind == CallKind::blocking_copy;
    if (const NodeId wait = editor.wait_of(call); wait != kNone)
      scenario.flags[wait] |= still_waits ? Scenario::kPromptLag : Scenario::kRemoved;
  }
  return pinned;
}

std::size_t apply_pool(Editor& editor) {
  std::size_t pooled = 0;
  for (NodeId id = 0; id < editor.model.graph.nodes.size(); ++id) {
    const Node& node = editor.model.graph.nodes[id];
    if (node.kind != NodeKind::call || !editor.selects(node)) continue;
    const CallKind kind = editor.model.call_of(node).kind;
    // A stream-ordered pool that hands its memory back at every sync is as slow as none.
    const bool slow_pool = kind == CallKind::pool && node.duration > 10 * editor.model.graph.latencies.call;
    if (kind != CallKind::allocate && kind != CallKind::free && !slow_pool) continue;
    editor.remove_call(id);
    ++pooled;
  }
  return pooled;
}

void remove_recorder_cost(Editor& editor) {
  const Graph& graph = editor.model.graph;
  const RecorderCost cost = recorder_cost(editor.model.process);
  const Nanos longest = longest_dispatch_gap(graph);
  const GraphCosts unrecorded = graph_costs(std::nullopt, graph.latencies);
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.kind != NodeKind::call || node.previous == kNone) continue;
    // A long gap or a long call holds only a usual one's worth.
    const Nanos way = node.lead <= longest ? node.lead : graph.latencies.host_gap;
    const Nanos call = std::min(node.duration, 4 * graph.latencies.call);
    const double share = std::min(cost.share, ratio(cost.most, way + call));
    editor.scenario.lead[id] -= scaled(way, share);
    editor.scenario.duration[id] -= scaled(call, share);
    if (editor.model.call_of(node).kind == CallKind::graph_launch)
      editor.scenario.duration[id] = std::min(node.duration, unrecorded.launch);
  }
}

}  // namespace unstall
