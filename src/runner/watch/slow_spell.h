#pragma once

#include <algorithm>
#include <set>
#include <string>

#include "base/time.h"

namespace unstall::watch {

/// Slow steps in a row. They mostly have one cause, and must not use up the traces that later stalls need.
class SlowSpell {
 public:
  /// Whether the step goes on with the spell. Otherwise it begins a new one.
  bool add(std::uint64_t step) {
    const bool goes_on = !traced_kinds_.empty() && step > last_step_ && step <= last_step_ + kLongestBreak;
    if (!goes_on) *this = {};
    last_step_ = step;
    return goes_on;
  }

  bool is_news(const std::string& kind, Nanos time) const {
    return time > 2 * worst_traced_ || (kind != "unknown" && !traced_kinds_.contains(kind));
  }

  void note_trace(const std::string& kind, Nanos time) {
    traced_kinds_.insert(kind);
    worst_traced_ = std::max(worst_traced_, time);
  }

 private:
  static constexpr std::uint64_t kLongestBreak = 4;

  std::uint64_t last_step_ = 0;
  Nanos worst_traced_ = 0;
  std::set<std::string> traced_kinds_;
};

}  // namespace unstall::watch
