#include "inject/spill/policy/prefetch_planner.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace unstall::spill {
namespace {

using PlannedUse = PrefetchPlanner::Use;

/// Chosen, at 2 MiB: room for two turns of a model with many thousands of layers.
constexpr std::size_t kMostUses = 65'536;

/// The uses in `turn` of the allocations that each of the two turns rereads once. Weights are; activations seldom are.
std::vector<PlannedUse> single_uses(std::span<const PlannedUse> turn, std::span<const PlannedUse> other) {
  std::unordered_map<Address, std::pair<int, int>> counts;
  for (const PlannedUse& use : turn) ++counts[use.address].first;
  for (const PlannedUse& use : other) ++counts[use.address].second;
  std::vector<PlannedUse> singles;
  for (const PlannedUse& use : turn) {
    // A launch is given only one buffer.
    const bool shares_launch = !singles.empty() && singles.back().launch == use.launch;
    if (use.eligible && counts[use.address] == std::pair(1, 1) && !shares_launch) singles.push_back(use);
  }
  return singles;
}

/// The smallest buffer that can serve enough of the uses, and at least half of their bytes. 0 where there is none.
Bytes buffer_size(std::span<const PlannedUse> uses, Bytes shortfall) {
  std::map<Bytes, Bytes> by_size;
  Bytes total = 0;
  for (const PlannedUse& use : uses) {
    by_size[use.bytes] += use.bytes;
    total += use.bytes;
  }
  Bytes served = 0;
  for (const auto& [size, bytes] : by_size) {
    served += bytes;
    if (2 * served >= total && served >= shortfall + PrefetchPlanner::kBuffers * size) return size;
  }
  return 0;
}

/// Bytes stand for time: a layer with more weights computes for longer.
std::vector<PlannedUse> spread(std::span<const PlannedUse> uses, Bytes wanted) {
  Bytes total = 0;
  for (const PlannedUse& use : uses) total += use.bytes;
  std::vector<PlannedUse> chosen;
  Bytes passed = 0;
  Bytes taken = 0;
  for (const PlannedUse& use : uses) {
    passed += use.bytes;
    if (ratio(taken, wanted) >= ratio(passed, total)) continue;
    chosen.push_back(use);
    taken += use.bytes;
  }
  return chosen;
}

}  // namespace

void PrefetchPlanner::note(const Use& use) {
  if (uses_.size() == kMostUses) uses_.clear();
  uses_.push_back(use);
}

std::optional<PrefetchPlanner::Plan> PrefetchPlanner::plan(Bytes shortfall, Bytes largest) const {
  if (uses_.empty() || shortfall == 0) return std::nullopt;
  const auto use_before = [&](const auto& use) {
    return use == uses_.rend() ? use : std::ranges::find(use + 1, uses_.rend(), use->address, &Use::address);
  };
  const auto middle = use_before(uses_.rbegin());
  const auto first = use_before(middle);
  if (first == uses_.rend()) return std::nullopt;
  const std::span<const Use> earlier(first.base(), middle.base());
  const std::span<const Use> later(middle.base(), uses_.end());
  std::vector<Use> uses = single_uses(later, earlier);
  if (!std::ranges::equal(uses, single_uses(earlier, later), {}, &Use::address, &Use::address)) return std::nullopt;
  std::erase_if(uses, [&](const Use& use) { return use.bytes > largest; });
  const Bytes size = buffer_size(uses, shortfall);
  if (size == 0) return std::nullopt;
  std::erase_if(uses, [&](const Use& use) { return use.bytes > size; });
  return Plan{spread(uses, shortfall + kBuffers * size), size, uses_.back().launch - middle->launch};
}

}  // namespace unstall::spill
