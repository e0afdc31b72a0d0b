// The part of the policy that plans many moves at once, from what the loop did last time.
#include <algorithm>
#include <map>

#include "inject/spill/policy/policy.h"

namespace unstall::spill {
namespace {

/// A chunk leaves for another only if it is needed this many times later than that one repays its move. Chosen.
constexpr Tick kVictimsMargin = 2;

// Of ten settings, these gave the least time in total for the three programs of bench/spilling_training.py.
constexpr double kMoveMargin = 1.1;        // by which reading in place must cost more than the move
constexpr Bytes kOutsideOverBatch = 4;     // a larger batch evicts worse victims, and a smaller one stops more often
constexpr Bytes kVictimsOverArrivals = 4;  // from which those of the same size are picked

}  // namespace

std::optional<Policy::Arrival> Policy::arrival_of(ChunkId id) const {
  const Chunk& chunk = chunks_[id];
  if (chunk.bytes == 0 || chunk.resident || chunk.pinned || chunk.prefetched) return std::nullopt;
  const double move = link_.ns_per_byte + Link::kPerChunk / static_cast<double>(chunk.bytes);
  const std::optional<Tick> repaid = foresight_.when_uses_cost(id, kMoveMargin * move);
  if (!repaid) return std::nullopt;
  return Arrival{id, chunk.protected_at == now_ ? 0 : foresight_.wait(id), *repaid};
}

void Policy::add_later_arrivals(std::vector<Arrival>& arrivals) const {
  std::vector<Arrival> later;
  for (ChunkId id = 0; id < chunks_.size(); ++id) {
    if (chunks_[id].protected_at == now_) continue;
    if (const std::optional<Arrival> arrival = arrival_of(id)) later.push_back(*arrival);
  }
  std::ranges::stable_sort(later, {}, &Arrival::needed);
  const Bytes most = std::min(outside_, budget_) / kOutsideOverBatch;
  Bytes bytes = 0;
  for (const Arrival& arrival : arrivals) bytes += chunks_[arrival.id].bytes;
  for (const Arrival& arrival : later) {
    bytes += chunks_[arrival.id].bytes;
    if (bytes > most) break;
    arrivals.push_back(arrival);
  }
}

/// Takes from `victims`, which are cheapest first, what must leave for the arrival. One of its own size is preferred,
/// since that hands its VRAM over. False where they are too few.
bool Policy::take_victims(const Arrival& arrival, Bytes excess, std::vector<ChunkId>& victims, Moves& moves) const {
  const auto can_wait = [&](ChunkId id) {
    return static_cast<double>(foresight_.wait(id)) * chunks_[arrival.id].weight >
           static_cast<double>(kVictimsMargin * arrival.repaid) * chunks_[id].weight;
  };
  const auto twin = std::ranges::find_if(victims, [&](ChunkId id) {
    return chunks_[id].bytes == chunks_[arrival.id].bytes && chunks_[id].bytes >= excess && can_wait(id);
  });
  if (excess != 0 && twin != victims.end()) std::rotate(victims.begin(), twin, twin + 1);
  auto last = victims.begin();
  for (Bytes found = 0; found < excess; found += chunks_[*last++].bytes) {
    const auto next = std::find_if(last, victims.end(), can_wait);
    if (next == victims.end()) return false;
    std::rotate(last, next, next + 1);
  }
  moves.out.insert(moves.out.end(), victims.begin(), last);
  victims.erase(victims.begin(), last);
  return true;
}

Moves Policy::exchange_ahead(std::vector<Arrival> arrivals) {
  add_later_arrivals(arrivals);
  Bytes bytes = 0;
  for (const Arrival& arrival : arrivals) bytes += chunks_[arrival.id].bytes;
  const Bytes held = resident_ - snapshot_space_;
  std::vector<ChunkId> victims = cheapest(
      std::max(held + kVictimsOverArrivals * bytes, budget_) - budget_, [](const Chunk&) { return true; },
      [&](const Chunk& chunk) { return worth_now(chunk); });
  Moves moves;
  Bytes after = held;
  std::map<Tick, std::vector<ChunkId>> by_launch;
  for (const Arrival& arrival : arrivals) {
    const Bytes wanted = chunks_[arrival.id].bytes;
    const std::size_t left_before = moves.out.size();
    // The GPU is not stopped for later launches alone.
    if (moves.in.empty() && arrival.needed != 0) break;
    if (!take_victims(arrival, std::max(after + wanted, budget_) - budget_, victims, moves)) continue;
    moves.in.push_back(arrival.id);
    if (arrival.needed != 0) by_launch[arrival.needed].push_back(arrival.id);
    after += wanted;
    for (const ChunkId id : std::span(moves.out).subspan(left_before)) after -= chunks_[id].bytes;
  }
  // Or a loop that only reads would have too few stagings for snapshots to be tried.
  for (const auto& [needed, ids] : by_launch) note_staging(ids);
  if (!moves.empty()) moves_ahead_until_ = now_ + foresight_.turn();
  return moves;
}

}  // namespace unstall::spill
