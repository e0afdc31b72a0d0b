#include "analysis/paths/path_namer.h"

#include <algorithm>

#include "analysis/classify/operators.h"
#include "analysis/classify/ranges.h"
#include "base/text.h"
#include "trace/names.h"

namespace unstall {
namespace {

/// Names that countless functions share would select them all.
bool is_common_method(std::string_view name) {
  return is_any(name, {"forward", "backward", "__call__", "__next__", "__init__"});
}

/// `nn.Module: h.3.attn.proj (Linear)` gives `h.attn.proj (Linear)`: the repeats of a layer belong together.
std::string layer_name(std::string_view frame) {
  frame.remove_prefix(kLayerPrefix.size());
  const std::size_t type = std::min(frame.find(" ("), frame.size());
  if (type == frame.size()) return std::string(frame);
  const bool only_numbered = frame.find_first_not_of("0123456789.") == type;
  return (only_numbered ? "a layer" : range_family(frame.substr(0, type))).append(frame.substr(type));
}

}  // namespace

PathNamer::PathNamer(const Process& process, const Steps& steps, PathTree& tree)
    : process_(process),
      steps_(steps),
      tree_(tree),
      splitter_(process),
      elements_(process.strings.size()),
      counted_(process.strings.size()) {
  find_counted_names();
  find_frames_around_steps();
}

/// Those functions hold the step's range, and would be wrongly listed below it.
void PathNamer::find_frames_around_steps() {
  around_steps_.resize(process_.frames.size());
  if (steps_.source != StepSource::annotation || process_.frames.size() == 1) return;
  std::vector<bool> seen(process_.frames.size());
  FrameId common = kNone;
  for (const Call& call : process_.calls) {
    if (call.stack == 0 || seen[call.stack] || step_at(steps_.list, call.start) == kNone) continue;
    seen[call.stack] = true;
    common = common == kNone ? call.stack : process_.common_frame(common, call.stack);
  }
  for (; common != kNone && common != 0; common = process_.frames[common].parent) around_steps_[common] = true;
}

/// "layer 3" recurs in every step and names a place. "batch 17" occurs once, among its like.
void PathNamer::find_counted_names() {
  std::vector<std::uint32_t> uses(process_.strings.size());
  for (const Range& range : process_.ranges) uses[range.name] += range.kind == RangeKind::scope ? 1 : 0;
  std::unordered_map<std::string, std::vector<StringId>> once;
  for (StringId name = 0; name < uses.size(); ++name) {
    if (uses[name] == 1) once[range_family(plain_range_name(process_.strings[name]))].push_back(name);
  }
  for (const auto& [family, names] : once) {
    for (const StringId name : names)
      counted_[name] = names.size() >= 3 && plain_range_name(process_.strings[name]) == process_.strings[name];
  }
}

PathNamer::Element PathNamer::describe(const Range& range) {
  const std::string_view name = plain_range_name(process_.strings[range.name]);
  if (name.empty() || name.starts_with("ProfilerStep")) return {PathKind::root, 0};
  if (range.kind == RangeKind::function) {
    // Kineto's form: "folder/train.py(41): forward".
    const std::size_t close = name.rfind("): ");
    const std::size_t open = name.rfind('(', close);
    if (close == std::string_view::npos || open == std::string_view::npos)
      return {PathKind::function, tree_.intern(name)};
    const std::string source =
        std::string(file_name(name.substr(0, open))).append(":").append(name.substr(open + 1, close - open - 1));
    if (name.substr(close + 3) == "<module>") return {PathKind::root, 0};
    if (is_utility_file(process_, name.substr(0, open))) tree_.mark_installed(tree_.intern(source));
    if (is_common_method(name.substr(close + 3))) return {PathKind::line, tree_.intern(source)};
    return {PathKind::function, tree_.intern(name.substr(close + 3)), tree_.intern(source)};
  }
  if (is_compiling(name)) return {PathKind::op, tree_.intern(kCompiling)};
  if (const auto own = xla_name(name); own && range_family(name) != steps_.name)
    return {own->empty() ? PathKind::root : PathKind::op, tree_.intern(*own)};
  const bool from_framework =
      name.size() != process_.strings[range.name].size() || starts_with_any(name, {"aten::", "nccl:", "gloo:"});
  if (range.kind == RangeKind::op || from_framework) return {PathKind::op, tree_.intern(name)};
  if (!steps_.name.empty() && (name == steps_.name || range_family(name) == steps_.name))
    return {PathKind::step, tree_.intern(steps_.name)};
  return {PathKind::scope, counted_[range.name] ? tree_.intern(range_family(name)) : tree_.intern(name)};
}

PathId PathNamer::with_range(PathId parent, const Range& range) {
  Element& element = elements_[range.name];
  if (element.name == kNone) element = describe(range);
  if (tree_[parent].kind == PathKind::op && tree_.name(parent) == kCompiling) return parent;
  return element.kind == PathKind::root ? parent : tree_.child(parent, element.kind, element.name, element.source);
}

PathId PathNamer::with_stack(PathId parent, FrameId stack) {
  if (stack == 0) return parent;
  const auto [entry, added] = stacks_.try_emplace(std::uint64_t{parent} << 32U | stack);
  if (added) entry->second = name_stack(parent, stack);
  return entry->second;
}

std::string PathNamer::line_of(const Frame& frame) const {
  return frame.file == 0 || frame.line == 0
             ? ""
             : std::string(file_name(process_.strings[frame.file])) + ":" + std::to_string(frame.line);
}

std::string PathNamer::function_of(const Frame& frame) const {
  const std::string_view name = process_.strings[frame.function];
  if (frame.module == 0) {
    constexpr std::string_view kNested = "<locals>.";
    const std::string_view own = contains(name, kNested) ? name.substr(name.rfind(kNested) + kNested.size()) : name;
    return own.starts_with('<') ? "" : std::string(own);
  }
  const std::string plain = function_name(name);
  return contains_any(plain, {"{lambda", "operator", "_FUN"}) ? "" : plain;
}

/// A library's ranges lie within the user's call to it, so the stack goes above them.
PathId PathNamer::name_stack(PathId parent, FrameId stack) {
  const PathTree::Entry entry = tree_[parent];
  if (entry.kind != PathKind::op) return add_frames(parent, stack);
  return tree_.child(with_stack(entry.parent, stack), entry.kind, entry.name);
}

PathId PathNamer::add(PathId parent, PathKind kind, std::string_view name) {
  return name.empty() ? parent : tree_.child(parent, kind, tree_.intern(name));
}

PathId PathNamer::add_users_frames(PathId parent, const StackParts& parts) {
  const bool scoped = tree_.is_in_scope(parent);
  const bool in_step = tree_[parent].kind == PathKind::step;
  PathId path = parent;
  for (std::size_t i = scoped ? std::min<std::size_t>(parts.user.size(), 1) : parts.user.size(); i-- > 0;) {
    const Frame& frame = *parts.user[i];
    if (in_step && i > 0 && around_steps_[frame.id]) continue;
    if (!scoped && !(in_step && path == parent)) path = add(path, PathKind::function, function_of(frame));
    path = add(path, PathKind::line, line_of(frame));
    if (i == parts.below_loader) path = add(path, PathKind::function, parts.loader);
  }
  return parts.below_loader == parts.user.size() ? add(path, PathKind::function, parts.loader) : path;
}

PathId PathNamer::add_library_frames(PathId path, const StackParts& parts) {
  for (std::size_t i = parts.library.size(); i-- > 0;) {
    const Frame& frame = *parts.library[i];
    std::string name = function_of(frame);
    // Before 3.11, Python does not say whose method it is.
    if (is_common_method(name)) name += " (" + std::string(file_name(process_.strings[frame.file])) + ")";
    path = add(path, PathKind::library, name);
    if (i == 0) path = add(path, PathKind::library_line, line_of(frame));
  }
  return path;
}

PathId PathNamer::add_frames(PathId parent, FrameId stack) {
  const StackParts parts = splitter_.split(stack);
  PathId path = add_library_frames(add_users_frames(parent, parts), parts);
  if (parts.compiling) return add(path, PathKind::op, kCompiling);
  if (parts.compiled) return add(path, PathKind::op, kCompiledCode);
  if (parts.framework.empty()) return path;
  if (parts.layer != nullptr) {
    path = add(path, PathKind::op, layer_name(process_.strings[parts.layer->function]));
  } else if (parts.framework.size() > 1 && parts.loader.empty()) {
    path = add(path, PathKind::op, function_of(*parts.framework.back()));
  }
  const Frame& innermost = *parts.framework.front();
  return add(path, PathKind::op, function_of(innermost) + " (" + line_of(innermost) + ")");
}

}  // namespace unstall
