// The fixes for launch overhead: fusing kernels, and capturing them in a CUDA graph.
#include <algorithm>

#include "model/costs.h"
#include "model/edits.h"
#include "model/statistics.h"

namespace unstall {
namespace {

/// One pass of a lane through the selected ranges, up to a wait or the end of a step.
struct Stretch {
  std::vector<NodeId> calls;
  std::vector<NodeId> work;
};

bool blocks(const Editor& editor, NodeId id) {
  return editor.model.graph.nodes[id].kind == NodeKind::wait && !editor.scenario.has(id, Scenario::kRemoved) &&
         editor.model.graph.edges_of(id).front().kind == EdgeKind::sync;
}

/// Calls `visit(stretch, next)` for each, where `next` is the lane's node after it, or kNone.
template <class Visit>
void each_stretch(const Editor& editor, Nanos longest_gap, Visit visit) {
  const Graph& graph = editor.model.graph;
  std::vector<Stretch> lanes;
  const auto close = [&](Stretch& stretch, NodeId next) {
    if (!stretch.work.empty()) visit(stretch, next);
    stretch.calls.clear();
    stretch.work.clear();
  };
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.kind == NodeKind::work || node.kind == NodeKind::wait) continue;
    if (node.track >= lanes.size()) lanes.resize(node.track + 1U);
    Stretch& stretch = lanes[node.track];
    const NodeId wait = node.kind == NodeKind::call ? editor.wait_of(id) : kNone;
    const bool inside = node.kind == NodeKind::call && editor.selects(node) &&
                        (wait == kNone || !blocks(editor, wait)) &&
                        editor.model.call_of(node).kind != CallKind::graph_launch;
    if (!stretch.calls.empty()) {
      const auto slices = graph.slices_of(id);
      const bool left =
          std::any_of(slices.begin(), slices.end(), [&](const Slice& slice) { return !editor.selected[slice.path]; });
      if (!inside || left || editor.scenario.lead[id] > longest_gap) close(stretch, id);
    }
    if (!inside) continue;
    stretch.calls.push_back(id);
    for (NodeId work = id + 1; work < graph.nodes.size() && graph.nodes[work].kind == NodeKind::work; ++work) {
      if (!editor.scenario.has(work, Scenario::kRemoved)) stretch.work.push_back(work);
    }
  }
  for (Stretch& stretch : lanes) close(stretch, kNone);
}

/// Takes out the host's time for one call of a stretch, and for getting to it.
void remove_dispatch(Editor& editor, NodeId call, bool first) {
  const Nanos lead = editor.selected_lead(call);
  // Before the first launch the host may have been at other work, and only the usual share of that is dispatch.
  const bool own_work = first && lead > longest_dispatch_gap(editor.model.graph);
  Editor::shorten(editor.scenario.lead[call], own_work ? editor.model.graph.latencies.host_gap : lead);
  editor.remove_call(call);
}

class Fuser {
 public:
  explicit Fuser(Editor& editor) : editor_(editor), model_(editor.model), scenario_(editor.scenario) {
    for (const Node& node : model_.graph.nodes) {
      if (node.kind == NodeKind::work && model_.work_of(node).kind == WorkKind::kernel)
        floor_ = std::min(floor_, node.duration);
    }
  }

  /// Each run of fusable kernels on one stream becomes one kernel, which keeps the last launch.
  std::size_t fuse(const Stretch& stretch) {
    std::size_t fused = 0;
    auto call = stretch.calls.begin();
    for (auto first = stretch.work.begin(); first != stretch.work.end();) {
      auto last = first + 1;
      while (last != stretch.work.end() && is_fusable(*first) && is_fusable(*last) &&
             model_.graph.nodes[*last].track == model_.graph.nodes[*first].track) {
        ++last;
      }
      Nanos longest_pass = 0;
      Nanos other_work = 0;
      Nanos removed_host_time = 0;
      for (auto work = first; work != last; ++work) {
        // Passes over the same data collapse into the longest. Of any other kernel only the fixed cost goes.
        if (model_.traits[model_.work_of(model_.graph.nodes[*work]).name].pointwise) {
          longest_pass = std::max(longest_pass, scenario_.duration[*work]);
        } else {
          other_work += std::max<Nanos>(scenario_.duration[*work] - floor_, 0);
        }
        for (; call != stretch.calls.end() && *call < *work; ++call) {
          if (work + 1 == last) continue;
          removed_host_time += scenario_.lead[*call];
          remove_dispatch(editor_, *call, call == stretch.calls.begin());
          removed_host_time -= scenario_.lead[*call];
        }
        if (work + 1 != last) editor_.remove_work(*work);
      }
      if (last - first > 1) {
        scenario_.duration[*(last - 1)] = std::max(longest_pass, floor_) + other_work;
        // The way to the last launch may have been short, as within one operator; the fused one takes an average way.
        Nanos& lead = scenario_.lead[*(call - 1)];
        lead = std::max(lead, (lead + removed_host_time) / (last - first));
        ++fused;
      }
      first = last;
    }
    return fused;
  }

 private:
  bool is_fusable(NodeId id) const {
    const Work& work = model_.work_of(model_.graph.nodes[id]);
    const KernelTraits traits = model_.traits[work.name];
    if (work.kind == WorkKind::graph || traits.tuned ||
        (work.kind == WorkKind::copy && work.direction != Direction::on_device))
      return false;
    const Latencies& usual = model_.graph.latencies;
    return traits.pointwise || scenario_.duration[id] < 2 * (usual.call + usual.host_gap);
  }

  Editor& editor_;
  const Model& model_;
  Scenario& scenario_;
  Nanos floor_ = 3 * kMicrosecond;  // what even an empty kernel takes
};

}  // namespace

std::size_t apply_fuse(Editor& editor) {
  Fuser fuser(editor);
  std::size_t fused = 0;
  each_stretch(editor, longest_glue(editor.model.graph),
               [&](const Stretch& stretch, NodeId) { fused += fuser.fuse(stretch); });
  return fused;
}

std::size_t apply_graph(Editor& editor) {
  const GraphCosts costs = graph_costs(editor.recorded ? std::optional(editor.model.process.recorder) : std::nullopt,
                                       editor.model.graph.latencies);
  Scenario& scenario = editor.scenario;
  std::size_t graphs = 0;
  // A graph also captures a framework's longer preludes, as of a backward pass; they grow with the model.
  const Nanos longest_gap =
      std::max(longest_glue(editor.model.graph), std::min(median(editor.model.measured) / 10, 10 * kMillisecond));
  each_stretch(editor, longest_gap, [&](const Stretch& stretch, NodeId next) {
    if (stretch.work.size() < 2) return;
    ++graphs;
    // A replayed graph runs none of the host code that was captured. Where a scope says what that is, its ends go too.
    const auto is_captured = [&](NodeId id) { return editor.names_a_scope && editor.selected_lead(id) <= longest_gap; };
    for (const NodeId call : stretch.calls)
      remove_dispatch(editor, call, call == stretch.calls.front() && !is_captured(call));
    if (next != kNone) {
      Editor::shorten(
          scenario.lead[next],
          std::min(editor.selected_lead(next), is_captured(next) ? INT64_MAX : editor.model.graph.latencies.host_gap));
    }
    // The driver hands a graph over in pieces that end at its memsets and its copies to or from the host; the GPU
    // starts on each at once. Copies within the device become kernels.
    NodeId piece = stretch.calls.front();
    scenario.duration[piece] = costs.launch;
    for (const NodeId work : stretch.work) {
      if (piece == kNone) piece = *(std::lower_bound(stretch.calls.begin(), stretch.calls.end(), work) - 1);
      scenario.duration[piece] += costs.launch_per_node;
      const Work& node = editor.model.work_of(editor.model.graph.nodes[work]);
      if (node.kind != WorkKind::kernel && node.direction != Direction::on_device) piece = kNone;
      scenario.flags[work] |= Scenario::kInGraph | Scenario::kPromptLag;
      if (editor.model.graph.nodes[work].previous != kNone)
        scenario.lead[work] = std::min(scenario.lead[work], costs.between_nodes);
    }
  });
  return graphs;
}

}  // namespace unstall
