#include "inject/spill/policy/foresight.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/hash.h"

namespace unstall::spill {
namespace {

// All are chosen, not measured.
constexpr Tick kRememberedLaunches = 1U << 16U;
constexpr Tick kComparedLaunches = 64;
constexpr Tick kLaunchesInARow = 4;
constexpr int kHitsOf32ToBeSure = 24;
constexpr std::size_t kMostUsesOfAChunk = 2048;
constexpr Tick kTurnOverBurst = 4;

}  // namespace

std::uint64_t Foresight::hits_with(Tick turn) const {
  std::uint64_t hits = 0;
  for (Tick back = 0; back < kComparedLaunches && back + turn < now_; ++back) {
    if (key_at(now_ - back) == key_at(now_ - back - turn)) hits |= std::uint64_t{1} << back;
  }
  return hits;
}

void Foresight::begin(const Launch& launch) {
  keys_.resize(kRememberedLaunches);
  last_seen_.resize(kRememberedLaunches);
  std::uint64_t key = mix(1, launch.signature);
  for (const Operand& operand : launch.operands) key = mix(key, operand.chunk);
  keys_[++now_ % kRememberedLaunches] = static_cast<std::uint32_t>(key);
  std::uint64_t row = 1;
  for (Tick back = 0; back < kLaunchesInARow; ++back) row = mix(row, key_at(now_ - back));
  const Tick rival = now_ - std::exchange(last_seen_[row % kRememberedLaunches], now_);
  const bool is_hit = turn_ != 0 && key_at(now_ - turn_) == key_at(now_);
  hits_ = (hits_ << 1U) | (is_hit ? 1 : 0);
  if (is_hit || rival + kComparedLaunches > kRememberedLaunches) return;
  if (const std::uint64_t hits = hits_with(rival); std::popcount(hits) > std::popcount(hits_)) {
    hits_ = hits;
    turn_ = rival;
    longest_turn_ = std::max(longest_turn_, turn_);
  }
}

void Foresight::note(ChunkId id, double ns_per_byte) {
  if (id >= uses_.size()) uses_.resize(id + 1);
  std::vector<Use>& uses = uses_[id];
  if (uses.size() == uses.capacity() && longest_turn_ != 0)
    std::erase_if(uses, [&](const Use& use) { return use.time + 2 * longest_turn_ < now_; });
  if (uses.size() == kMostUsesOfAChunk) uses.erase(uses.begin(), uses.begin() + kMostUsesOfAChunk / 2);
  uses.push_back({now_, ns_per_byte});
}

void Foresight::forget(ChunkId id) {
  if (id < uses_.size()) uses_[id] = {};
}

bool Foresight::is_sure() const { return std::popcount(static_cast<std::uint32_t>(hits_)) >= kHitsOf32ToBeSure; }

/// As they were a turn earlier.
std::span<const Foresight::Use> Foresight::coming(ChunkId id) const {
  if (id >= uses_.size()) return {};
  return {std::ranges::upper_bound(uses_[id], now_ - turn_, {}, &Use::time), uses_[id].end()};
}

Tick Foresight::wait(ChunkId id) const {
  if (const std::span<const Use> uses = coming(id); !uses.empty()) return uses.front().time + turn_ - now_;
  return turn_ + now_ - (id < uses_.size() && !uses_[id].empty() ? uses_[id].back().time : 0);
}

std::optional<Tick> Foresight::when_uses_cost(ChunkId id, double ns_per_byte) const {
  const std::span<const Use> uses = coming(id);
  if (uses.empty()) return std::nullopt;
  // The launch in hand has not run yet, so its use is the first.
  const bool is_in_use = uses.back().time == now_;
  const Tick start = is_in_use ? 0 : wait(id);
  double cost = is_in_use ? uses.back().ns_per_byte : 0;
  Tick ahead = start;
  for (const Use& use : uses) {
    if (cost >= ns_per_byte) break;
    ahead = use.time + turn_ - now_;
    if (ahead > start + turn_ / kTurnOverBurst) return std::nullopt;
    cost += use.ns_per_byte;
  }
  return cost >= ns_per_byte ? std::optional(ahead) : std::nullopt;
}

}  // namespace unstall::spill
