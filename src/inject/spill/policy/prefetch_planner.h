#pragma once

#include <optional>
#include <span>

#include "inject/spill/policy/launch.h"

namespace unstall::spill {

/// Chooses the allocations that stay in host RAM under --overlap, and are copied in ahead of each use. They are spread
/// evenly over the loop, so that each copy has other work to run beside.
class PrefetchPlanner {
 public:
  static constexpr std::size_t kBuffers = 2;  // one is read while the other fills

  /// A launch that rereads an allocation.
  struct Use {
    Address address = 0;
    Bytes bytes = 0;
    Tick launch = 0;
    bool eligible = true;
  };

  struct Plan {
    std::vector<Use> uses;  // in the loop's order
    Bytes buffer_bytes = 0;
    Tick turn = 0;  // launches in one turn of the loop
  };

  void note(const Use& use);
  void forget() { uses_.clear(); }

  /// A plan that frees `shortfall` bytes of VRAM and its own buffers, none of which is larger than `largest`. The loop
  /// is the one that comes back to the latest use. Empty unless two turns have reread enough allocations once each, in
  /// one order.
  std::optional<Plan> plan(Bytes shortfall, Bytes largest) const;

 private:
  std::vector<Use> uses_;
};

}  // namespace unstall::spill
