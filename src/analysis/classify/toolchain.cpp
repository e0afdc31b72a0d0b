#include "analysis/classify/toolchain.h"

#include <array>

#include "analysis/classify/frames.h"
#include "base/text.h"

namespace unstall {
namespace {

/// The start of a range's or kernel's name, or of a file's path within the installed packages.
constexpr auto kMarks = std::to_array<std::pair<std::string_view, Tool>>({
    {"transformers/generation/utils.py", Tool::generate},
    {"transformers/trainer.py", Tool::trainer},
    {"transformers/models/", Tool::transformers},
    {"lightning/pytorch/", Tool::lightning},
    {"lightning/fabric/", Tool::lightning},
    {"pytorch_lightning/", Tool::lightning},
    {"[pl][", Tool::lightning},
    {"accelerate/accelerator.py", Tool::accelerate},
    {"timm/", Tool::timm},
    {"triton_poi_fused", Tool::compiled},
    {"triton_per_fused", Tool::compiled},
    {"triton_red_fused", Tool::compiled},
    {"Torch-Compiled Region", Tool::compiled},
    {"void at::native::", Tool::pytorch},
    {"at::native::", Tool::pytorch},
    {"_ZN2at6native", Tool::pytorch},
    {"aten::", Tool::pytorch},
    {"torch/", Tool::pytorch},
    {"jax/", Tool::jax},
    {"XlaModule:#hlo_module=jit_", Tool::jax},
    {"tensorflow/", Tool::tensorflow},
    {"void tensorflow::", Tool::tensorflow},
    {"cupy_", Tool::cupy},
    {"cupy/", Tool::cupy},
});

}  // namespace

Toolchain::Toolchain(const Process& process) : platform_(process.platform) {
  const auto add = [this](Tool tool) { tools_ |= 1U << static_cast<unsigned>(tool); };
  if (process.framework == "pytorch") add(Tool::pytorch);
  if (process.framework == "jax") add(Tool::jax);
  const auto read = [&](StringId id) {
    const std::string_view text = path_in_packages(process, process.strings[id]).value_or(process.strings[id]);
    for (const auto& [mark, tool] : kMarks) {
      if (text.starts_with(mark)) add(tool);
    }
  };
  // Only the stacks of calls count: a sample can catch a library while it is merely imported.
  std::vector<bool> named(process.strings.size());
  std::vector<bool> visited(process.frames.size());
  for (const Call& call : process.calls) {
    for (FrameId id = call.stack; id != 0 && !visited[id]; id = process.frames[id].parent) {
      visited[id] = true;
      named[process.frames[id].file] = true;
    }
  }
  for (const Work& work : process.work) named[work.name] = true;
  for (const Range& range : process.ranges) named[range.name] = true;
  for (StringId id = 0; id < named.size(); ++id) {
    if (named[id]) read(id);
  }
}

}  // namespace unstall
