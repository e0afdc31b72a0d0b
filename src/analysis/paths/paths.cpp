#include "analysis/paths/paths.h"

#include <algorithm>
#include <optional>

#include "analysis/classify/operators.h"
#include "analysis/paths/patterns.h"
#include "base/text.h"

namespace unstall {
namespace {

constexpr std::string_view kJoint = " > ";
constexpr std::uint16_t kGreatestDepth = 200;

template <class Filter>
std::string join(const PathTree& tree, PathId id, Filter shown) {
  std::string text;
  for (; id != kRootPath; id = tree[id].parent) {
    if (shown(tree[id].kind)) text.insert(0, std::string(tree.name(id)).append(text.empty() ? "" : kJoint));
  }
  return text;
}

}  // namespace

PathTree PathTree::copy() const {
  PathTree other;
  for (StringId name = 0; name < names_.size(); ++name) other.names_.intern(names_[name]);
  other.installed_sources_ = installed_sources_;
  other.entries_ = entries_;
  other.children_ = children_;
  return other;
}

PathId PathTree::child(PathId parent, PathKind kind, StringId name, StringId source) {
  if (entries_[parent].depth == kGreatestDepth) return parent;
  const std::uint64_t key = std::uint64_t{parent} << 32U | (name ^ (source * 0x9e3779b1U));
  for (auto [found, last] = children_.equal_range(key); found != last; ++found) {
    const Entry& entry = entries_[found->second];
    if (entry.kind == kind && entry.name == name && entry.source == source) return found->second;
  }
  const auto id = static_cast<PathId>(entries_.size());
  entries_.push_back({parent, name, source, kind, static_cast<std::uint16_t>(entries_[parent].depth + 1)});
  children_.emplace(key, id);
  return id;
}

std::string PathTree::text(PathId id) const {
  const std::string ranges = join(*this, id, [](PathKind kind) { return !is_line(kind) && kind != PathKind::call; });
  return ranges.empty() ? join(*this, id, [](PathKind kind) { return kind == PathKind::line; }) : ranges;
}

std::string PathTree::full_text(PathId id) const {
  return join(*this, id, [](PathKind) { return true; });
}

bool PathTree::is_in_scope(PathId id) const { return innermost(id, PathKind::scope) != kRootPath; }

PathId PathTree::innermost(PathId id, PathKind kind) const {
  while (id != kRootPath && entries_[id].kind != kind) id = entries_[id].parent;
  return id;
}

PathId PathTree::user_place(PathId id) const {
  PathId foreign = kRootPath;
  for (; entries_[id].kind >= PathKind::library; id = entries_[id].parent) {
    const PathKind kind = entries_[id].kind;
    if (kind == PathKind::op || (kind == PathKind::library && entries_[foreign].kind != PathKind::library))
      foreign = id;
  }
  return id == kRootPath ? foreign : id;
}

std::string_view PathTree::nearest_source(PathId id) const {
  std::string_view in_library;
  for (; id != kRootPath; id = entries_[id].parent) {
    const Entry& entry = entries_[id];
    if (source(id).empty()) continue;
    const bool is_installed = entry.kind == PathKind::library_line ||
                              installed_sources_.contains(is_line(entry.kind) ? entry.name : entry.source);
    if (!is_installed) return source(id);
    if (in_library.empty()) in_library = source(id);
  }
  return in_library;
}

std::string PathTree::library_spot(PathId id) const {
  const PathId line = innermost(id, PathKind::library_line);
  if (line == kRootPath) return {};
  return std::string(name(entries_[line].parent)).append(" (").append(name(line)).append(")");
}

std::vector<bool> PathTree::within(bool (*accepts)(std::string_view name)) const {
  std::vector<std::optional<bool>> by_name(names_.size());
  std::vector<bool> inside(entries_.size());
  for (PathId id = 1; id < entries_.size(); ++id) {
    std::optional<bool>& accepted = by_name[entries_[id].name];
    if (!accepted) accepted = accepts(name(id));
    inside[id] = inside[entries_[id].parent] || *accepted;
  }
  return inside;
}

bool PathTree::matches(PathId id, std::string_view selector) const {
  const PathKind kind = entries_[id].kind;
  if (source(id) == selector) return true;
  // A method goes by its own name too, with or without its class.
  if ((kind == PathKind::function || kind == PathKind::library) && name(id).substr(name(id).rfind('.') + 1) == selector)
    return true;
  if (kind == PathKind::library_line && selector.ends_with(')') && library_spot(id) == selector) return true;
  for (bool innermost = true; id != kRootPath; id = entries_[id].parent, innermost = false) {
    const std::string_view own = name(id);
    if (selector == own) return true;
    if (selector.ends_with(own) && selector.substr(0, selector.size() - own.size()).ends_with(kJoint)) {
      selector.remove_suffix(own.size() + kJoint.size());
    } else if (selector.starts_with(kTopLevel) && selector.substr(kTopLevel.size()) == own) {
      return entries_[entries_[id].parent].kind <= PathKind::step;
    } else if (innermost || !is_line(entries_[id].kind)) {
      return false;
    }
  }
  return false;
}

bool PathTree::matches_pattern(PathId id, std::string_view pattern) const {
  const bool spans_ranges = contains(pattern, kJoint) && !is_line(entries_[id].kind);
  return fits_pattern(name(id), pattern) || (!source(id).empty() && fits_pattern(source(id), pattern)) ||
         (spans_ranges && fits_pattern(text(id), pattern));
}

std::vector<bool> PathTree::select(std::string_view selector) const {
  std::vector<bool> selected(entries_.size(), selector.empty());
  for (PathId id = 1; id < entries_.size(); ++id) selected[id] = selected[entries_[id].parent] || matches(id, selector);
  if (std::find(selected.begin(), selected.end(), true) != selected.end()) return selected;
  // Reports print these two for what has no name of its own.
  if (selector == "everywhere") return select("");
  if (selector == kBackwardPass) return within(is_backward_pass);
  // Only now, since a name can have a star of its own, as C++ types do.
  if (!is_pattern(selector)) return selected;
  for (PathId id = 1; id < entries_.size(); ++id)
    selected[id] = selected[entries_[id].parent] || matches_pattern(id, selector);
  return selected;
}

}  // namespace unstall
