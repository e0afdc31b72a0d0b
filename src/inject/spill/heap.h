#pragma once

#include <algorithm>

#include "inject/spill/slabs.h"
#include "inject/spill/store.h"

namespace unstall::spill {

/// Stands in for cuMemAlloc and its stream-ordered kin. Needs the manager's lock.
class Heap {
 public:
  Heap(const driver::Cuda& cuda, Contexts& contexts, Store& store, Standstill& standstill)
      : cuda_(cuda), contexts_(contexts), store_(store), standstill_(standstill) {}

  struct Block {
    Address address = 0;
    Bytes bytes = 0;
    Bytes capacity = 0;
    Address region = 0;
    Context context;
    std::uint64_t serial = 0;
    CUmemoryPool pool = nullptr;
  };

  /// The device must be open. Null is out of memory.
  const Block* allocate(const Context& context, Bytes bytes, CUmemoryPool pool = nullptr);

  /// Prefers a block that was freed in stream order, and makes `stream` wait for that.
  const Block* allocate_on(CUstream stream, const Context& context, Bytes bytes, CUmemoryPool pool);

  const Block* find(Address address) const;
  std::span<const ChunkId> chunks_of(const Block& block) const { return regions_.at(block.region).chunks; }
  bool fills_its_chunks(const Block& block) const { return !regions_.at(block.region).is_slab; }

  /// Its own, the others on its device, and those of the peers that have access.
  std::vector<Context> contexts_that_reach(const Block& block) const;

  /// The block is no longer the program's. It is destroyed or used again once the work so far has ended: that on
  /// `stream`, or with none that of every context that reaches it.
  void retire(Address address, std::optional<CUstream> stream);

  /// For a block that no work can touch any more.
  void destroy(Address address);

  /// Destroys the retired blocks whose work has ended.
  void reap();
  void forget(CUcontext context);

  /// Plain allocations are visible to every peer that the program has enabled. A mapping has to be told.
  void grant_access(int device, int peer);
  bool has_access(int device, int peer) const;

  struct Level {
    Bytes now = 0;
    Bytes high = 0;

    void add(Bytes bytes) {
      now += bytes;
      high = std::max(high, now);
    }
    void take(Bytes bytes) { now -= std::min(bytes, now); }
  };

  /// What we have served in a pool's name. `reserved` also counts the retired blocks.
  struct PoolUse {
    Level used;
    Level reserved;
  };
  PoolUse& use_of(CUmemoryPool pool) { return pools_[pool]; }

 private:
  struct Region {
    Bytes bytes = 0;
    std::vector<ChunkId> chunks;
    bool is_slab = false;
  };
  struct Retired {
    Block block;
    std::optional<CUstream> stream;
    CUevent done = nullptr;  // null while it cannot be recorded, as during a capture
  };

  std::optional<Address> make_region(int device, Bytes bytes, bool is_slab);
  void destroy_region(Address address);
  void destroy(const Block& block);
  void make_room_from_retired(int device, Bytes bytes);
  void record_done(Retired& retired);
  const Block* hand_out(Block block, Bytes bytes);
  Block take_back(Address address);

  const driver::Cuda& cuda_;
  Contexts& contexts_;
  Store& store_;
  Standstill& standstill_;
  std::map<Address, Block> blocks_;
  std::map<Address, Region> regions_;
  std::map<CUcontext, Slabs> slabs_;
  std::multimap<Bytes, Retired> retired_;  // by capacity
  std::map<CUcontext, std::vector<CUevent>> spare_events_;
  std::map<int, std::vector<CUmemAccessDesc>> peers_;
  std::map<CUmemoryPool, PoolUse> pools_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace unstall::spill
