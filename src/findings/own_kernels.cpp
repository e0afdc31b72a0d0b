#include "findings/own_kernels.h"

#include <algorithm>

#include "base/text.h"
#include "model/names.h"
#include "model/statistics.h"

namespace unstall {
namespace {

constexpr std::size_t kMostKernels = 8;

struct Tally {
  Nanos time = 0;
  Nanos overlapped = 0;
  std::vector<Nanos> durations;
  std::map<std::uint32_t, std::pair<Nanos, const Node*>> by_shape;
  std::map<PathId, Nanos> by_path;
};

/// Whatever its name, a kernel that one of PyTorch's own operators or layers launches is not the user's.
bool is_framework_path(const PathTree& paths, PathId path) {
  return paths[path].kind == PathKind::op &&
         (paths.name(path).starts_with("aten::") ||
          contains_any(paths.name(path), {"(conv.py:", "(linear.py:", "(rnn.py:", "(functional.py:"}));
}

bool is_overlapped(const std::vector<Work>& all, std::size_t i) {
  const auto overlaps = [&](const Work& other) {
    return other.kind == WorkKind::kernel && other.device == all[i].device &&
           2 * (std::min(other.end, all[i].end) - std::max(other.start, all[i].start)) > all[i].end - all[i].start;
  };
  return (i > 0 && overlaps(all[i - 1])) || (i + 1 < all.size() && overlaps(all[i + 1]));
}

}  // namespace

std::vector<OwnKernel> heaviest_own_kernels(const Context& context) {
  const Model& model = context.model;
  std::unordered_map<StringId, Tally> tallies;
  for (const Node& node : model.graph.nodes) {
    if (node.kind != NodeKind::work || !context.counts(node)) continue;
    const Work& work = model.work_of(node);
    if (work.kind != WorkKind::kernel || model.traits[work.name].library || work.shape == 0) continue;
    Tally& tally = tallies[work.name];
    tally.time += node.duration;
    tally.overlapped += is_overlapped(model.process.work, node.event) ? node.duration : 0;
    tally.durations.push_back(node.duration);
    tally.by_shape[work.shape] = {tally.by_shape[work.shape].first + node.duration, &node};
    tally.by_path[node.path] += node.duration;
  }
  std::vector<std::pair<Nanos, StringId>> by_time;
  for (const auto& [name, tally] : tallies) {
    if (context.is_worth_it(tally.time)) by_time.emplace_back(tally.time, name);
  }
  std::sort(by_time.rbegin(), by_time.rend());
  by_time.resize(std::min(by_time.size(), kMostKernels));
  std::vector<OwnKernel> kernels;
  for (const auto& [time, name] : by_time) {
    Tally& tally = tallies[name];
    const PathId path = largest_entry(tally.by_path).first;
    if (is_framework_path(model.paths, path)) continue;
    const Work& work = model.work_of(*largest_entry(tally.by_shape).second.second);
    if (const OccupancyTable::Entry* fit = model.occupancy.of(work)) {
      kernels.push_back({name, model.process.shapes[work.shape], *fit, path, std::move(tally.durations),
                         2 * tally.overlapped < time});
    }
  }
  return kernels;
}

Finding OwnKernel::describe(const Context& context, std::string finding_kind, FixKind kind,
                            std::optional<double> value) const {
  const Model& model = context.model;
  const Fix fix{kind, function_name(model.process.strings[name]), value};
  return {.kind = std::move(finding_kind),
          .range = model.paths.text(model.paths.user_place(path)),
          .kernel = std::string(model.process.strings[name]),
          .source = std::string(model.paths.nearest_source(path)),
          .saving = context.simulator.saving(fix),
          .fix = fix};
}

}  // namespace unstall
