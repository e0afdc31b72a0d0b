// The fixes that change how long a kernel runs.
#include <algorithm>
#include <cmath>

#include "model/edits.h"
#include "model/names.h"
#include "model/warps.h"

namespace unstall {
namespace {

/// The share of its time that a kernel would take. It assumes that speed follows the number of resident warps, which
/// holds for a kernel that waits on memory latency and overstates the gain for any other. Where counters show that the
/// limit is not reached, raising it gains nothing.
double with_occupancy(const OccupancyTable::Entry& now, const std::optional<WarpCurve>& warps, double percent) {
  const double more_warps = std::min(percent / now.occupancy.percent, std::max(now.waves, 1.0));
  const double at_limit = warps && more_warps > 1 ? warps->share_near(now.occupancy.percent) : 1;
  return 1 - at_limit + at_limit / more_warps;
}

/// The same work, spread evenly over the waves that it needs; with counters, done at its peak of warps throughout.
double with_balance(const OccupancyTable::Entry& now, const std::optional<WarpCurve>& warps) {
  const double sms_filled = std::min(1.0, now.waves * now.occupancy.blocks_per_sm);
  if (warps) return sms_filled * warps->mean / warps->peak;
  return now.waves < 1 ? sms_filled : now.waves / std::ceil(now.waves);
}

}  // namespace

std::vector<bool> select_kernels(const Process& process, std::string_view target) {
  std::vector<bool> selected(process.strings.size(), target.empty());
  std::vector<bool> seen(selected.size(), target.empty());
  for (const Work& work : process.work) {
    if (seen[work.name]) continue;
    seen[work.name] = true;
    const std::string_view name = process.strings[work.name];
    const std::string_view qualified =
        name.substr(0, name.find_first_of("(<")).substr(name.starts_with("void ") ? 5 : 0);
    selected[work.name] =
        name == target || qualified == target || function_name(name) == target || short_kernel_name(name) == target;
  }
  return selected;
}

std::size_t apply_to_kernels(Editor& editor, const Fix& fix) {
  const Model& model = editor.model;
  const std::vector<bool> named = select_kernels(model.process, fix.target);
  std::size_t changed = 0;
  for (NodeId id = 0; id < model.graph.nodes.size(); ++id) {
    const Node& node = model.graph.nodes[id];
    if (node.kind != NodeKind::work || !node.in_step) continue;
    const Work& work = model.work_of(node);
    const bool computes = work.kind == WorkKind::kernel || work.kind == WorkKind::graph;
    if (!(computes && (named[work.name] || editor.selects(node))) &&
        (work.name != 0 || work_name(model.process, work) != fix.target))
      continue;
    const OccupancyTable::Entry* now = fix.kind == FixKind::speedup ? nullptr : model.occupancy.of(work);
    if (fix.kind != FixKind::speedup && now == nullptr) continue;
    const double value = fix.value.value_or(1);
    const std::optional<WarpCurve> warps = now == nullptr ? std::nullopt : warp_curve(model.process, node.event);
    const double share = now == nullptr                 ? 1 / value
                         : fix.kind == FixKind::balance ? with_balance(*now, warps)
                                                        : with_occupancy(*now, warps, value);
    // Without a name, a fix is meant for the kernels that it helps.
    if (fix.kind != FixKind::speedup && fix.target.empty() && (share >= 1 || model.traits[work.name].library)) continue;
    editor.scenario.duration[id] = scaled(std::min(editor.scenario.duration[id], Nanos{1} << 50U), share);
    ++changed;
  }
  return changed;
}

}  // namespace unstall
