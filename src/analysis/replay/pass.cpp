#include "analysis/replay/pass.h"

#include <algorithm>

namespace unstall {
namespace {

/// What a launch takes to reach an idle GPU, where the trace's own launches were quicker than the clocks can tell.
constexpr Nanos kPromptLaunch = 5 * kMicrosecond;

}  // namespace

Pass::Pass(const Model& model, const Scenario& scenario, std::vector<Nanos>& ends)
    : model_(model),
      graph_(model.graph),
      scenario_(scenario),
      ends_(ends),
      capacity_(model, scenario),
      limited_(capacity_.is_limited()),
      prompt_(std::max(graph_.latencies.launch, kPromptLaunch)) {
  ends.resize(graph_.nodes.size());
}

/// A negative lag is an overlap, which cannot outgrow a node that a fix has shortened.
inline Nanos Pass::after(NodeId from, Nanos lag) const {
  if (scenario_.has(from, Scenario::kOnCopyStream)) return passed_on_.at(from) + std::clamp<Nanos>(lag, 0, prompt_);
  if (lag >= 0) return ends_[from] + lag;
  const Nanos from_start = std::min<Nanos>(lag + graph_.nodes[from].duration, 0);
  return ends_[from] + std::max(lag, from_start - scenario_.duration[from]);
}

/// Whether work of another request is now launched only after the call that had to wait for it.
inline bool Pass::is_overtaken(NodeId work, NodeId id) const {
  if (graph_.requests.empty() || graph_.requests[work] == graph_.requests[id]) return false;
  const Node& node = graph_.nodes[id];
  const NodeId launch = graph_.nodes[work].kind == NodeKind::work ? model_.launch_of(work) : kNone;
  const NodeId call = node.kind == NodeKind::wait ? node.previous : model_.launch_of(id);
  return launch != kNone && call != kNone &&
         ends_[launch] - scenario_.duration[launch] > ends_[call] - scenario_.duration[call];
}

inline Nanos Pass::ready_at(NodeId id) const {
  const NodeId previous = graph_.nodes[id].previous;
  const bool prompt = scenario_.has(id, Scenario::kPromptLag);
  const Nanos lead = scenario_.lead[id];
  Nanos start = previous == kNone ? lead : after(previous, prompt ? std::min(lead, prompt_) : lead);
  if (previous != kNone && is_overtaken(previous, id)) start = 0;
  for (const Edge& edge : graph_.edges_of(id)) {
    if (is_lifted(edge, scenario_, scenario_.flags[id]) || is_overtaken(edge.from, id)) continue;
    const Nanos lag = prompt ? std::clamp<Nanos>(edge.lag, 0, prompt_) : edge.lag;
    const bool from_start = edge.kind == EdgeKind::queue;
    start =
        std::max(start, from_start ? ends_[edge.from] - scenario_.duration[edge.from] + lag : after(edge.from, lag));
  }
  return start;
}

Nanos Pass::start_on_copy_stream(NodeId id) const {
  Nanos launched = ready_at(id);
  for (const Edge& edge : graph_.edges_of(id)) {
    if (edge.kind == EdgeKind::launch) launched = ends_[edge.from] + std::clamp<Nanos>(edge.lag, 0, prompt_);
  }
  const Work& work = model_.work_of(graph_.nodes[id]);
  const auto link = links_.find({work.device, work.direction});
  return link == links_.end() ? launched : std::max(link->second, launched);
}

/// What was behind the work in its stream now waits for what it waited for.
void Pass::leave_stream(NodeId id) {
  const NodeId previous = graph_.nodes[id].previous;
  Nanos ahead = previous == kNone ? 0 : after(previous, 0);
  for (const Edge& edge : graph_.edges_of(id)) {
    if (edge.kind != EdgeKind::launch && !is_lifted(edge, scenario_, 0)) ahead = std::max(ahead, after(edge.from, 0));
  }
  passed_on_[id] = ahead;
  const Work& work = model_.work_of(graph_.nodes[id]);
  links_[{work.device, work.direction}] = ends_[id];
}

Nanos Pass::start_of(NodeId id) const {
  return scenario_.has(id, Scenario::kOnCopyStream) ? start_on_copy_stream(id) : ready_at(id);
}

void Pass::finish(NodeId id, Nanos end) {
  ends_[id] = std::min(end, kEndOfTime);
  if (scenario_.has(id, Scenario::kOnCopyStream)) leave_stream(id);
}

void Pass::run(NodeId id) {
  const Nanos start = start_of(id);
  const Nanos duration = scenario_.duration[id];
  if (!limited_ || graph_.nodes[id].kind != NodeKind::work || scenario_.has(id, Scenario::kOnCopyStream))
    return finish(id, start + duration);
  const NodeId launch = model_.launch_of(id);
  finish(id, capacity_.end_of(id, launch == kNone ? start : ends_[launch], start, duration));
}

/// A search replays hundreds of times, so this loop is about a third of a report's time.
[[gnu::flatten]] void Pass::run_all() {
  for (NodeId id = 0; id < graph_.nodes.size(); ++id) run(id);
}

}  // namespace unstall
