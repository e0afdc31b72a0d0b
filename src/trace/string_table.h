#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

#include "trace/events.h"

namespace unstall {

/// Interned strings with dense ids. Views stay valid for the table's life, also across a move.
class StringTable {
 public:
  StringTable() { intern(""); }
  StringTable(StringTable&&) = default;  // NOLINT(performance-noexcept-move-constructor): moving a deque allocates
  StringTable& operator=(StringTable&&) = default;
  StringTable(const StringTable&) = delete;
  StringTable& operator=(const StringTable&) = delete;
  ~StringTable() = default;

  StringId intern(std::string_view text) {
    if (const auto found = ids_.find(text); found != ids_.end()) return found->second;
    const auto id = static_cast<StringId>(texts_.size());
    ids_.emplace(texts_.emplace_back(text), id);
    bytes_ += text.size() + kEntryBytes;
    return id;
  }

  /// kNone where the text was never interned.
  StringId find(std::string_view text) const {
    const auto found = ids_.find(text);
    return found == ids_.end() ? kNone : found->second;
  }

  std::string_view operator[](StringId id) const { return texts_[id]; }
  std::size_t size() const { return texts_.size(); }
  std::size_t bytes() const { return bytes_; }

 private:
  static constexpr std::size_t kEntryBytes = 96;
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, StringId> ids_;
  std::size_t bytes_ = 0;
};

}  // namespace unstall
