#pragma once

#include <deque>

#include "inject/spill/mover.h"
#include "inject/spill/policy/address_map.h"
#include "inject/spill/policy/policy.h"
#include "inject/spill/snapshots.h"
#include "inject/spill/standstill.h"

namespace unstall::spill {

/// Owns every chunk: places new ones, and carries out the policy's moves. All but `any_outside` and
/// `comparer` needs the manager's lock.
class Store {
 public:
  /// A `budget` of 0 is whatever is free.
  Store(const driver::Cuda& cuda, Contexts& contexts, Standstill& standstill, HostAllowance& allowance, Stats& stats,
        Bytes budget);

  /// Null for a device that cannot spill, which is said once. The first call needs a context on that device.
  Policy* open(int device);
  Policy* policy(int device);

  /// Follows what the driver and other processes have taken or given back.
  void refresh_budget(int device);
  Bytes largest_budget(int device) const { return devices_.at(device).largest_budget; }
  Bytes granularity(int device) const { return physical_.granularity(device); }

  /// Each chunk that moves costs four calls, which slow the copies beside them, so a large budget gets large chunks.
  Bytes chunk_bytes(int device) const;

  /// Unmapped chunks of at most `piece` bytes each. Empty where neither VRAM nor the host limit has room.
  std::vector<ChunkId> create(int device, Bytes bytes, Bytes piece);
  void destroy(ChunkId id);
  Chunk& operator[](ChunkId id) { return chunks_[id]; }

  /// Every id is below this. One that is free has a chunk of no bytes.
  ChunkId id_limit() const { return static_cast<ChunkId>(chunks_.size()); }

  /// Replaces chunks that are always mapped side by side with one in VRAM. Empty, with the chunks whole, where it does
  /// not fit in the budget or nothing can move.
  std::optional<ChunkId> join(std::span<const ChunkId> parts);

  CUresult map(ChunkId id, Chunk::Mapping mapping, bool joins);

  void unmap(const AddressMap::Place& place);

  /// For a mapping that the driver has already removed.
  void forget_mapping(const AddressMap::Place& place);
  AddressMap& addresses() { return addresses_; }

  /// Does as much of it as is safe now.
  void move(int device, Moves moves);

  /// Brings the chunks into VRAM, and keeps them there while they are shared or VRAM-only. False where some had to stay
  /// outside; they do not move either.
  bool update_pins(std::span<const ChunkId> ids);
  void set_read_only(ChunkId id, bool read_only);
  void clear_hints(std::span<const ChunkId> ids);

  /// Evicts anything, for memory that must be in VRAM and is not ours to place. False where nothing could leave.
  bool make_way(int device, Bytes bytes);

  /// The same after the driver itself ran out, which also lowers the budget for good.
  bool yield_to_driver(int device);
  void add_fixed(int device, std::int64_t bytes);

  /// The kinds of shareable handle that any chunk in VRAM can be exported as.
  unsigned handle_types(int device) const { return physical_.handle_types(device); }

  void give_up_snapshots(int device);

  PhysicalMemory& physical() { return physical_; }
  Comparer& comparer() { return mover_.comparer(); }
  bool any_outside() const { return any_outside_.load(std::memory_order_relaxed); }
  void forget(CUcontext context) { mover_.forget(context); }

 private:
  struct Device {
    std::optional<Policy> policy;
    std::optional<Snapshots> snapshots;  // with the policy
    Bytes headroom = 0;
    Bytes largest_budget = 0;
  };

  std::optional<ChunkId> place(int device, Bytes bytes);
  ChunkId add(Chunk chunk);
  void carry_out(const Context& context, const Moves& moves);
  void run_swaps(const Context& context, const std::vector<std::pair<ChunkId, ChunkId>>& pairs, bool takes_snapshots);
  Snapshots& snapshots(int device) { return *devices_.at(device).snapshots; }
  void release_stale_copies(std::span<const ChunkId> ids);
  void refuse(Bytes bytes);
  void publish();

  const driver::Cuda& cuda_;
  Contexts& contexts_;
  Standstill& standstill_;
  HostAllowance& allowance_;
  Stats& stats_;
  Bytes budget_;
  PhysicalMemory physical_;
  Mover mover_;
  std::map<int, Device> devices_;
  std::deque<Chunk> chunks_;
  std::vector<ChunkId> free_ids_;
  AddressMap addresses_;
  std::atomic<bool> any_outside_ = false;
};

}  // namespace unstall::spill
