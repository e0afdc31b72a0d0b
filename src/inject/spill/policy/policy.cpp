#include "inject/spill/policy/policy.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace unstall::spill {
namespace {

/// A chunk displaces one in use only if it is worth this much more, so a loop over equals keeps its placement.
constexpr double kHysteresis = 2;

/// The same within one graph, whose counts of kernels are small whole numbers: 2 displaces 1, and 3 displaces 2.
constexpr double kGraphHysteresis = 1.4;

/// A kernel that reads less than this share of an argument does not count as using it.
constexpr double kNegligible = 1.0 / 256;

/// An argument that has not been timed is taken to cost what a move does. On an H200 reading it once costs half of
/// that.
constexpr double kTrustInAGuess = 0.5;

/// A chunk with a snapshot probably leaves for less, and is the only kind that can repay the space.
constexpr double kWorthWithSnapshot = 0.7;

// Small copies are mostly overhead, so one below the first size is ignored, and one of the second moves the link's rate
// halfway. Both are chosen, as are the factors above.
constexpr Bytes kSmallestMeasured = 8 * kMiB;
constexpr double kHalfTrusted = 32.0 * kMiB;

// A link that seems this many times slower than PCIe 4 is doubted, after the time of so many moves of this size.
// Chosen; beside twenty processes that made contexts, an H100's moves took a hundred times their usual time.
constexpr double kSlowLink = 2;
constexpr double kMovesBeforeDoubt = 4;
constexpr Bytes kTypicalMove = 32 * kMiB;

/// Keeps a chunk's weight far from the limits of a double.
constexpr int kHighestPriority = 30;

/// Each refusal doubles the uses until a chunk is considered for VRAM again, up to 8.
constexpr std::uint8_t kMostRefusals = 4;

/// Snapshots take at most a quarter of the budget.
constexpr Bytes kBudgetOverSnapshots = 4;

/// Chosen. What a turn uses more often than this probably changes, so a snapshot would spare nothing.
constexpr std::size_t kMostUsesOfAWeight = 3;

/// Calls `visit(operand, use)` for each operand, with the summary of its slot.
void each_operand(const Launch& launch, std::vector<SlotUse>& slots, auto visit) {
  auto use = slots.begin();
  for (const Operand& operand : launch.operands) {
    if (use->slot != operand.slot) ++use;
    visit(operand, *use);
  }
}

}  // namespace

void Policy::add(ChunkId id, Bytes bytes, bool resident) {
  if (id >= chunks_.size()) chunks_.resize(id + 1);
  chunks_[id] = {.bytes = bytes, .resident = resident, .ns_per_byte = link_.ns_per_byte, .history = UseHistory(++now_)};
  (resident ? resident_ : outside_) += bytes;
}

void Policy::remove(ChunkId id) {
  Chunk& chunk = chunks_.at(id);
  (chunk.resident ? resident_ : outside_) -= chunk.bytes;
  chunk = {};
  foresight_.forget(id);
}

void Policy::moved(ChunkId id, bool resident) {
  Chunk& chunk = chunks_.at(id);
  (chunk.resident ? resident_ : outside_) -= chunk.bytes;
  (resident ? resident_ : outside_) += chunk.bytes;
  if (resident) meter_fetch(id);
  chunk.resident = resident;
  chunk.prefetched = false;
  chunk.rent = chunk.refusals = chunk.until_review = 0;
}

void Policy::meter_fetch(ChunkId id) {
  const auto bytes = static_cast<double>(chunks_.at(id).bytes);
  meter_.add(bytes * link_.ns_per_byte, bytes, chunks_[id].period);
}

Bytes Policy::outside_in_use() const {
  Bytes bytes = 0;
  for (const Chunk& chunk : chunks_) {
    if (!chunk.resident && !chunk.prefetched && !chunk.history.is_idle(now_)) bytes += chunk.bytes;
  }
  return bytes;
}

void Policy::set_buffer_space(Bytes bytes) { resident_ += bytes - std::exchange(buffer_space_, bytes); }

void Policy::set_priority(ChunkId id, int priority) {
  chunks_.at(id).weight = std::exp2(std::clamp(priority, -kHighestPriority, kHighestPriority));
}

void Policy::set_snapshot_space(Bytes bytes) { resident_ += bytes - std::exchange(snapshot_space_, bytes); }

void Policy::measured_copy(Bytes bytes, Nanos time) {
  if (bytes < kSmallestMeasured || time <= 0) return;
  const double trust = static_cast<double>(bytes) / (static_cast<double>(bytes) + kHalfTrusted);
  link_.ns_per_byte += trust * (ratio(time, bytes) - link_.ns_per_byte);
  in_place_at_measurement_ = in_place_time_;
  if (link_.ns_per_byte < kSlowLink * Link().ns_per_byte) doubts_ = 0;
}

/// Moves that met a busy machine make all moves look too costly, and then none is made that could correct the rate. So
/// a slow rate is forgotten once reading in place has cost several moves, and later each time that it proves right.
void Policy::doubt_slow_link() {
  const double patience = std::ldexp(kMovesBeforeDoubt * link_.staging_time(kTypicalMove, 1), doubts_);
  if (link_.ns_per_byte < kSlowLink * Link().ns_per_byte || in_place_time_ - in_place_at_measurement_ < patience)
    return;
  link_ = {};
  ++doubts_;
}

/// With equal costs this is Belady's rule on predicted uses, which in a loop evicts what was used last.
double Policy::worth_now(const Chunk& chunk) const {
  const auto id = static_cast<ChunkId>(&chunk - chunks_.data());
  const Tick wait = foresight_.is_sure() ? foresight_.wait(id) : chunk.history.expected_wait(now_);
  return chunk.weight * (chunk.has_snapshot ? kWorthWithSnapshot : 1) * chunk.ns_per_byte / static_cast<double>(wait);
}

double Policy::worth_in_the_long_run(const Chunk& chunk) const {
  return chunk.weight * chunk.ns_per_byte / static_cast<double>(chunk.history.spacing(now_));
}

std::vector<ChunkId> Policy::cheapest(Bytes wanted, const std::function<bool(const Chunk&)>& is_eligible,
                                      const std::function<double(const Chunk&)>& worth) const {
  std::vector<ChunkId> victims;
  if (wanted == 0) return victims;
  std::vector<std::pair<double, ChunkId>> heap;
  for (ChunkId id = 0; id < chunks_.size(); ++id) {
    const Chunk& chunk = chunks_[id];
    if (chunk.resident && !chunk.pinned && chunk.protected_at != now_ && is_eligible(chunk))
      heap.emplace_back(worth(chunk), id);
  }
  std::make_heap(heap.begin(), heap.end(), std::greater());
  for (Bytes found = 0; found < wanted && !heap.empty(); heap.pop_back()) {
    std::pop_heap(heap.begin(), heap.end(), std::greater());
    victims.push_back(heap.back().second);
    found += chunks_[victims.back()].bytes;
  }
  return victims;
}

std::vector<ChunkId> Policy::make_room(Bytes wanted, Victims which) {
  ++now_;
  return cheapest(
      std::max(resident_ + wanted, budget_) - budget_,
      [&](const Chunk& chunk) { return which == Victims::any || (chunk.history.is_idle(now_) && chunk.weight <= 1); },
      [&](const Chunk& chunk) { return worth_now(chunk); });
}

void Policy::summarise(const Launch& launch) {
  std::size_t index = 0;
  for (std::size_t i = 0; i < launch.operands.size(); ++i) {
    const Operand& operand = launch.operands[i];
    const bool opens = i == 0 || launch.operands[i - 1].slot != operand.slot;
    if (opens && ++index > slots_.size()) slots_.push_back({.slot = operand.slot});
    SlotUse& use = slots_[index - 1];
    if (opens) use.bytes = use.outside = use.outside_chunks = 0;
    const Chunk& chunk = chunks_[operand.chunk];
    use.bytes += chunk.bytes;
    use.outside += chunk.resident ? 0 : chunk.bytes;
    use.outside_chunks += chunk.resident ? 0 : 1;
  }
}

void Policy::note_use(Chunk& chunk, const SlotUse& use, std::uint64_t signature) {
  const double cost = std::min(use.ns_per_byte, ratio(link_.staging_time(use.bytes, 1), use.bytes));
  chunk.ns_per_byte = chunk.history.was_reused() ? std::max(cost, 0.5 * (cost + chunk.ns_per_byte)) : cost;
  chunk.period = chunk.history.record(signature, now_);
  chunk.protected_at = now_;
}

bool Policy::is_up_for_review(Chunk& chunk) const {
  if (!chunk.history.was_reused() && room() < chunk.bytes && chunk.weight <= 1) return false;
  if (chunk.until_review != 0) {
    --chunk.until_review;
    return false;
  }
  chunk.until_review = (1U << chunk.refusals) / 2;
  chunk.refusals = std::min<std::uint8_t>(chunk.refusals + 1, kMostRefusals);
  return true;
}

void Policy::note_staging(const std::vector<ChunkId>& staged) {
  Bytes bytes = 0;
  Tick spacing = 0;
  for (const ChunkId id : staged) {
    if (foresight_.is_sure() && foresight_.uses_in_a_turn(id) > kMostUsesOfAWeight) continue;
    // Whole chunks, so that the space is a size that the driver can make.
    if (chunks_[id].read_only || bytes + chunks_[id].bytes > budget_ / kBudgetOverSnapshots) continue;
    bytes += chunks_[id].bytes;
    spacing = std::max(spacing, chunks_[id].history.spacing(now_));
  }
  if (bytes != 0) trial_.staged(bytes, spacing, now_);
}

/// Brings in as much of `wanted` as there is room for. Staging pays for itself in this launch, and may evict anything.
Moves Policy::exchange(const std::vector<ChunkId>& wanted, bool staging) {
  Bytes bytes = 0;
  double least_worth = HUGE_VAL;
  double rent = 0;
  for (const ChunkId id : wanted) {
    bytes += chunks_[id].bytes;
    rent += chunks_[id].rent;
    least_worth = std::min(least_worth, worth_in_the_long_run(chunks_[id]));
  }
  // Memory that is in use gives way only once reading in place has cost as much as the move will.
  const bool earned = rent >= link_.staging_time(bytes, wanted.size());
  Bytes after = resident_ - snapshot_space_ + trial_.space();
  const std::vector<ChunkId> victims = cheapest(
      std::max(after + bytes, budget_) - budget_,
      [&](const Chunk& chunk) {
        const double margin = chunk.history.was_used() ? kHysteresis : 1;
        return staging ||
               (margin * worth_in_the_long_run(chunk) < least_worth && (earned || chunk.history.is_idle(now_)));
      },
      [&](const Chunk& chunk) { return staging ? worth_now(chunk) : worth_in_the_long_run(chunk); });
  Moves moves{.takes_snapshots = staging && trial_.space() != 0};
  auto victim = victims.begin();
  for (const ChunkId id : wanted) {
    after += chunks_[id].bytes;
    auto last = victim;
    while (after > budget_ && last != victims.end()) after -= chunks_[*last++].bytes;
    if (after > budget_) break;
    moves.out.insert(moves.out.end(), victim, last);
    moves.in.push_back(id);
    victim = last;
  }
  return moves;
}

void Policy::rank_for_graph(Launch& launch) const {
  const auto claim = [&](const Operand& operand) {
    const Chunk& chunk = chunks_[operand.chunk];
    return operand.passes * chunk.weight * (chunk.resident ? kGraphHysteresis : 1);
  };
  std::ranges::stable_sort(launch.operands, std::greater(), claim);
  Bytes bytes = 0;
  for (Operand& operand : launch.operands) {
    bytes += chunks_[operand.chunk].bytes;
    operand.gives_way = bytes > budget_;
  }
}

/// Snapshots and --overlap serve a loop that only reads, one array at a time. A graph has its own ranking.
bool Policy::looks_ahead(const Launch& launch) const {
  const bool is_graph = std::ranges::any_of(launch.operands, [](const Operand& each) { return each.passes != 0; });
  return foresight_.is_sure() && trial_.space() == 0 && buffer_space_ == 0 && !is_graph;
}

Moves Policy::plan(const Launch& launch) {
  ++now_;
  doubt_slow_link();
  slots_.clear();
  summarise(launch);
  costs_.choose(launch.signature, slots_, link_);
  std::vector<ChunkId> staged;
  std::vector<ChunkId> promoted;
  std::vector<Arrival> arrivals;
  foresight_.begin(launch);
  each_operand(launch, slots_, [&](const Operand& operand, const SlotUse& use) {
    Chunk& chunk = chunks_[operand.chunk];
    if (operand.gives_way || (use.ns_per_byte < kNegligible * link_.ns_per_byte && !use.stage)) return;
    note_use(chunk, use, launch.signature);
    foresight_.note(operand.chunk, use.ns_per_byte * (use.is_timed ? 1 : kTrustInAGuess));
    if (chunk.resident || chunk.pinned || chunk.prefetched) return;
    if (use.stage) return staged.push_back(operand.chunk);
    // An argument that is being timed outside must stay there.
    if (foresight_.is_sure() && !use.on_trial) {
      if (const auto arrival = arrival_of(operand.chunk)) arrivals.push_back(*arrival);
    }
    chunk.rent += use.ns_per_byte * static_cast<double>(chunk.bytes);
    if (is_up_for_review(chunk)) promoted.push_back(operand.chunk);
  });
  if (buffer_space_ == 0) note_staging(staged);
  trial_.advance(now_);
  if ((!staged.empty() || !arrivals.empty()) && looks_ahead(launch)) {
    for (const ChunkId id : staged) arrivals.insert(arrivals.begin(), {id});
    if (Moves moves = exchange_ahead(std::move(arrivals)); !moves.empty()) return moves;
  }
  // What is promoted for the long run would be moved out again within the turn.
  if (staged.empty() && (promoted.empty() || now_ < moves_ahead_until_)) return {};
  return exchange(staged.empty() ? promoted : staged, !staged.empty());
}

std::optional<Timing> Policy::finish(const Launch& launch) {
  summarise(launch);
  each_operand(launch, slots_, [&](const Operand& operand, const SlotUse& use) {
    const Chunk& chunk = chunks_[operand.chunk];
    if (chunk.resident) return;
    const double time = use.ns_per_byte * static_cast<double>(chunk.bytes);
    in_place_time_ += time;
    meter_.add(time, time / link_.ns_per_byte, chunk.period);
  });
  meter_.advance(now_);
  return launch.operands.empty() ? std::nullopt : costs_.request_timing(launch.signature, slots_);
}

void Policy::timed(const Timing& timing, std::optional<Nanos> time) {
  if (timing.learns && time) in_place_time_ += static_cast<double>(*time) - timing.assumed;
  costs_.record(timing, time, link_);
}

void Policy::glance(const Launch& launch) {
  ++now_;
  for (const Operand& operand : launch.operands) chunks_[operand.chunk].history.touch(now_);
}

}  // namespace unstall::spill
