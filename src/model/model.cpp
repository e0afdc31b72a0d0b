#include "model/model.h"

#include "model/graph_builder.h"
#include "model/names.h"
#include "model/pacing.h"
#include "model/replay.h"
#include "trace/launches.h"

namespace unstall {
namespace {

std::vector<KernelTraits> traits_of(const Process& process) {
  std::vector<KernelTraits> traits(process.strings.size());
  std::vector<bool> known(traits.size());
  for (const Work& work : process.work) {
    if (work.kind != WorkKind::kernel || known[work.name]) continue;
    const std::string_view name = process.strings[work.name];
    traits[work.name] = {is_tuned_kernel(name), is_library_kernel(name), is_pointwise_kernel(name),
                         is_collective(name)};
    known[work.name] = true;
  }
  return traits;
}

}  // namespace

Model::Model(const Process& recorded, const ModelOptions& options)
    : process(recorded), card(options.card), occupancy(recorded), traits(traits_of(recorded)) {
  const std::vector<std::uint32_t> launches = find_launches(process);
  Lanes lanes = find_lanes(process, launches);
  steps = find_steps(process, launches, lanes, options.step);
  GraphDraft draft = build_graph(process, launches, lanes, steps, paths);
  pacing = cut_out_pacing(draft, paths, options.frame, steps);
  if (pacing) {
    draft = {};
    draft = build_graph(process, launches, lanes, steps, paths);
  }
  group_steps(process, launches, steps);
  graph = std::move(draft.graph);
  measured = step_times(graph, draft.ends);
}

}  // namespace unstall
