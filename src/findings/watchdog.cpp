#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "findings/rules.h"
#include "model/names.h"

namespace unstall {

Findings find_watchdog_hazards(const Context& context) {
  constexpr std::size_t kMostListed = 3;
  const Model& model = context.model;
  std::map<std::string, std::pair<const Node*, std::int64_t>> by_name;  // the longest, and how many
  for (const Node& node : model.graph.nodes) {
    if (node.kind != NodeKind::work || (2 * node.duration <= context.watchdog && !model.work_of(node).unfinished))
      continue;
    auto& [longest, count] = by_name[work_name(model.process, model.work_of(node))];
    if (count++ == 0 || node.duration > longest->duration) longest = &node;
  }
  std::vector<std::pair<const Node*, std::int64_t>> hazards;
  hazards.reserve(by_name.size());
  for (const auto& [name, hazard] : by_name) hazards.push_back(hazard);
  std::stable_sort(hazards.begin(), hazards.end(),
                   [](const auto& a, const auto& b) { return a.first->duration > b.first->duration; });
  hazards.resize(std::min(hazards.size(), kMostListed));

  Findings findings;
  for (const auto& [node, count] : hazards) {
    const Work& work = model.work_of(*node);
    const std::string name = work_name(model.process, work);
    const Device* device = model.process.device(work.device);
    const double pieces = std::min(1e6, std::ceil(ratio(4 * node->duration, context.watchdog)));
    const Fix fix{FixKind::speedup, function_name(name), pieces};
    const bool simulated = node->in_step && !work.unfinished;
    findings.push_back(
        {.kind = "watchdog",
         .urgency = Urgency::hazard,
         .range = model.paths.text(model.paths.user_place(node->path)),
         .kernel = name,
         .source = std::string(model.paths.nearest_source(node->path)),
         .once = simulated ? context.simulator.total_saving(fix) : 0,
         .fix = simulated ? std::optional(fix) : std::nullopt,
         .summary =
             fmt::format("{} {}; {} resets the GPU after {}.",
                         work.unfinished ? "It was still running at the end of the recording, after" : "One run takes",
                         time_text(node->duration),
                         device != nullptr && device->watchdog != 0 ? "this card's watchdog" : "a display's watchdog",
                         time_text(context.watchdog)),
         .advice =
             work.unfinished ? "Look for a loop that never ends, or a barrier or collective that not everyone reaches."
             : model.traits[work.name].collective ? "It is waiting for another rank: see what that rank does meanwhile."
                                                  : fmt::format("Split it into {:.0f} or more launches.", pieces),
         .evidence = {
             {"longest_ms", to_ms(node->duration)}, {"limit_ms", to_ms(context.watchdog)}, {"operations", count}}});
  }
  return findings;
}

}  // namespace unstall
