#pragma once

#include <functional>

#include "inject/spill/policy/foresight.h"
#include "inject/spill/policy/kernel_costs.h"
#include "inject/spill/policy/link_meter.h"
#include "inject/spill/policy/snapshot_trial.h"
#include "inject/spill/policy/use_history.h"

namespace unstall::spill {

/// Decides which of one device's chunks belong in VRAM. It only advises: `moved` tells it what really happened.
/// Only snapshots have space set aside, so a program that reads in place has the whole budget. Not thread-safe.
class Policy {
 public:
  explicit Policy(Bytes budget) : budget_(budget) {}

  void set_budget(Bytes budget) { budget_ = budget; }
  void add(ChunkId id, Bytes bytes, bool resident);
  void remove(ChunkId id);
  void moved(ChunkId id, bool resident);
  void set_pinned(ChunkId id, bool pinned) { chunks_.at(id).pinned = pinned; }
  bool is_pinned(ChunkId id) const { return chunks_.at(id).pinned; }

  /// Each step up doubles what the chunk is worth in VRAM.
  void set_priority(ChunkId id, int priority);

  /// VRAM that counts against the budget and belongs to no chunk. Negative gives it back.
  void add_fixed(std::int64_t bytes) { resident_ += static_cast<Bytes>(bytes); }

  /// A read-only chunk needs no snapshot.
  void set_read_only(ChunkId id, bool read_only) { chunks_.at(id).read_only = read_only; }

  /// Stagings make room for what is wanted. What is then made counts as resident.
  Bytes snapshot_space_wanted() const { return trial_.space(); }
  Bytes snapshot_space() const { return snapshot_space_; }
  void set_snapshot_space(Bytes bytes);
  void set_has_snapshot(ChunkId id, bool has) { chunks_.at(id).has_snapshot = has; }
  void spared_write_back(Bytes bytes) { trial_.spared(bytes); }
  void give_up_snapshots() { trial_.give_up(now_); }

  /// Under --overlap. A prefetched chunk stays outside until it is pinned. The buffers count as resident.
  void set_prefetched(ChunkId id, bool prefetched) { chunks_.at(id).prefetched = prefetched; }
  bool is_prefetched(ChunkId id) const { return chunks_.at(id).prefetched; }
  void set_buffer_space(Bytes bytes);
  void meter_fetch(ChunkId id);

  /// What is outside, but neither idle nor prefetched.
  Bytes outside_in_use() const;

  /// All of the program's memory.
  Bytes held() const { return resident_ - snapshot_space_ - buffer_space_ + outside_; }
  Bytes budget() const { return budget_; }
  Bytes resident() const { return resident_; }
  Bytes outside() const { return outside_; }
  Bytes room() const { return budget_ > resident_ ? budget_ - resident_ : 0; }

  enum class Victims : std::uint8_t { idle, any };

  /// The chunks to evict so that `wanted` bytes are free, or as near to that as there are victims.
  std::vector<ChunkId> make_room(Bytes wanted, Victims which);

  /// For a graph, whose memory cannot move while it runs. Where that is more than the budget, the chunks that the
  /// fewest kernels use are marked to give way. Call before `plan`.
  void rank_for_graph(Launch& launch) const;

  /// Notes the launch's uses, and gives the moves that should come before it. Call `finish` next.
  Moves plan(const Launch& launch);

  /// The arguments of the launch that was last planned.
  std::span<const SlotUse> uses() const { return slots_; }

  /// Whatever became of the moves, the launch runs now. A request must be answered through `timed`.
  std::optional<Timing> finish(const Launch& launch);
  void timed(const Timing& timing, std::optional<Nanos> time);

  /// In place of `plan` and `finish`, for a sample of the launches while everything fits.
  void glance(const Launch& launch);

  void measured_copy(Bytes bytes, Nanos time);
  const Link& link() const { return link_; }
  const LinkMeter::Turn& last_turn() const { return meter_.last_turn(); }

  /// What kernels have lost by reading in place: an estimate, from the launches that were timed.
  double in_place_time() const { return in_place_time_; }

 private:
  struct Chunk {
    Bytes bytes = 0;  // 0 is no chunk
    bool resident = false;
    bool pinned = false;
    bool prefetched = false;
    bool read_only = false;
    bool has_snapshot = false;
    double weight = 1;
    double ns_per_byte = 0;  // what a use costs with the chunk outside, by the better of reading in place and staging
    UseHistory history;
    Tick period = 0;
    Tick protected_at = 0;
    double rent = 0;  // paid by reading in place since it was last considered for VRAM
    std::uint8_t refusals = 0;
    std::uint8_t until_review = 0;
  };

  /// A chunk that should come in. The times are Foresight's.
  struct Arrival {
    ChunkId id = 0;
    Tick needed = 0;
    Tick repaid = 0;
  };

  /// Evictable chunks, those worth least first, as many as cover `wanted`.
  std::vector<ChunkId> cheapest(Bytes wanted, const std::function<bool(const Chunk&)>& is_eligible,
                                const std::function<double(const Chunk&)>& worth) const;
  double worth_now(const Chunk& chunk) const;
  double worth_in_the_long_run(const Chunk& chunk) const;
  void summarise(const Launch& launch);
  void note_use(Chunk& chunk, const SlotUse& use, std::uint64_t signature);
  bool is_up_for_review(Chunk& chunk) const;
  void doubt_slow_link();
  void note_staging(const std::vector<ChunkId>& staged);
  Moves exchange(const std::vector<ChunkId>& wanted, bool staging);
  bool looks_ahead(const Launch& launch) const;
  std::optional<Arrival> arrival_of(ChunkId id) const;
  void add_later_arrivals(std::vector<Arrival>& arrivals) const;
  bool take_victims(const Arrival& arrival, Bytes excess, std::vector<ChunkId>& victims, Moves& moves) const;
  Moves exchange_ahead(std::vector<Arrival> arrivals);

  std::vector<Chunk> chunks_;  // by id
  Bytes budget_;
  Bytes resident_ = 0;
  Bytes outside_ = 0;
  Bytes snapshot_space_ = 0;
  Bytes buffer_space_ = 0;
  Tick now_ = 0;
  Tick moves_ahead_until_ = 0;
  Link link_;
  KernelCosts costs_;
  Foresight foresight_;
  LinkMeter meter_;
  SnapshotTrial trial_;
  std::vector<SlotUse> slots_;  // of the launch in hand
  double in_place_time_ = 0;
  double in_place_at_measurement_ = 0;
  int doubts_ = 0;  // of the link's rate, since a move was last found to be fast
};

}  // namespace unstall::spill
