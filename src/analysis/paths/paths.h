#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "trace/string_table.h"

namespace unstall {

using PathId = std::uint32_t;
constexpr PathId kRootPath = 0;

/// From the outside in. Those up to `line` are the user's own places.
enum class PathKind : std::uint8_t {
  root,
  step,  // the range that marks steps
  scope,
  function,
  line,
  library,       // a function of an installed package, such as torchvision
  library_line,  // only below the innermost of those
  op,            // a framework's operator or layer
  call,          // of the GPU's API
};

constexpr bool is_line(PathKind kind) { return kind == PathKind::line || kind == PathKind::library_line; }

constexpr std::string_view kTopLevel = "/";

/// Every nesting of ranges that occurs, once. A parent's id is lower than its children's.
class PathTree {
 public:
  struct Entry {
    PathId parent = kRootPath;
    StringId name = 0;
    StringId source = 0;  // where a function is defined, if that is all the trace tells
    PathKind kind = PathKind::root;
    std::uint16_t depth = 0;
  };

  PathTree copy() const;

  StringId intern(std::string_view text) { return names_.intern(text); }

  /// For a function's `source` that lies in a library.
  void mark_installed(StringId source) { installed_sources_.insert(source); }

  /// Past the greatest depth it gives `parent` itself.
  PathId child(PathId parent, PathKind kind, StringId name, StringId source = 0);

  const Entry& operator[](PathId id) const { return entries_[id]; }
  std::size_t size() const { return entries_.size(); }
  std::string_view name(PathId id) const { return names_[entries_[id].name]; }
  std::string_view source(PathId id) const {
    return is_line(entries_[id].kind) ? name(id) : names_[entries_[id].source];
  }

  /// The ranges down to `id`, joined by " > ". Lines and calls are left out, unless a line is all there is.
  std::string text(PathId id) const;

  /// The innermost of the user's own places at or above `id`. Where there is none, the innermost library function, or
  /// else the outermost operator.
  PathId user_place(PathId id) const;

  /// Whether one of the user's scopes is at or above `id`.
  bool is_in_scope(PathId id) const;

  /// The user's innermost source line at or above `id`, or else a library's, or empty.
  std::string_view nearest_source(PathId id) const;

  /// The innermost entry of this kind at or above `id`, or the root.
  PathId innermost(PathId id, PathKind kind) const;

  /// The innermost library function, as in `paste_mask_in_image (roi_heads.py:436)`, or empty.
  std::string library_spot(PathId id) const;

  /// For each path, whether it or one above it has a name that `accepts`.
  std::vector<bool> within(bool (*accepts)(std::string_view name)) const;

  /// The same as `text`, with lines and calls.
  std::string full_text(PathId id) const;

  /// The paths that `selector` names, with all that is nested in them. A selector is a name, or several joined
  /// by " > ", or a pattern with `*`; kTopLevel before it keeps to what is in no other range. An empty one selects
  /// everything.
  std::vector<bool> select(std::string_view selector) const;

 private:
  bool matches(PathId id, std::string_view selector) const;
  bool matches_pattern(PathId id, std::string_view pattern) const;

  StringTable names_;
  std::unordered_set<StringId> installed_sources_;
  std::vector<Entry> entries_ = {Entry{}};
  std::unordered_multimap<std::uint64_t, PathId> children_;
};

}  // namespace unstall
