#include "analysis/paths/stack_parts.h"

#include <map>

#include "base/text.h"

namespace unstall {
namespace {

constexpr std::size_t kDeepest = 512;

}  // namespace

StackSplitter::StackSplitter(const Process& process)
    : process_(process), kinds_(process.frames.size()), named_(process.frames.size()) {
  std::map<std::tuple<StringId, StringId, StringId>, FrameKind> known;
  for (const Frame& frame : process.frames) {
    const auto [entry, added] = known.try_emplace({frame.function, frame.file, frame.module});
    if (added) entry->second = kind_of_frame(process, frame);
    kinds_[frame.id] = entry->second;
    named_[frame.id] = frame.id != 0 && (named_[frame.parent] || entry->second <= FrameKind::library);
  }
}

StackParts StackSplitter::split(FrameId stack) const {
  StackParts parts;
  bool called_stub = false;
  for (std::size_t depth = 0; stack != 0 && depth < kDeepest; stack = process_.frames[stack].parent, ++depth) {
    const Frame& frame = process_.frames[stack];
    const std::string_view function = process_.strings[frame.function];
    const FrameKind kind = kinds_[stack];
    const bool innermost_so_far = parts.user.empty() && parts.library.empty() && !parts.compiling;
    // nvcc gives each kernel a host function of the same name, which calls the stub. The launch is one frame up.
    const bool is_stub = contains(function, "__device_stub_");
    if (kind == FrameKind::compiler) {
      parts = {.compiling = true};
    } else if (kind == FrameKind::user && !is_stub && !called_stub) {
      parts.user.push_back(&frame);
    } else if (kind == FrameKind::library && parts.user.empty()) {
      parts.library.push_back(&frame);
    } else if (kind == FrameKind::generated && innermost_so_far) {
      parts.compiled = true;
    } else if (kind == FrameKind::framework && innermost_so_far) {
      parts.framework.push_back(&frame);
    } else if (innermost_so_far && !parts.framework.empty() && parts.layer == nullptr &&
               function.starts_with(kLayerPrefix)) {
      parts.layer = &frame;
    }
    called_stub = is_stub;
    if (parts.loader.empty() && process_.strings[frame.file].ends_with("/dataloader.py")) {
      parts.loader = contains_any(function, {"_MultiProcessing", "_get_data"}) ? "DataLoader workers" : "DataLoader";
      parts.below_loader = parts.user.size();
    }
  }
  // An installed application, such as a server, has no frames of the user's. Python's way into it says nothing.
  const auto is_pythons = [&](const Frame* frame) {
    return !path_in_packages(process_, process_.strings[frame->file]);
  };
  while (parts.user.empty() && parts.library.size() > 1 && is_pythons(parts.library.back())) parts.library.pop_back();
  return parts;
}

}  // namespace unstall
