#pragma once

#include <set>

#include "inject/spill/policy/prefetch_planner.h"
#include "inject/spill/store.h"

namespace unstall::spill {

/// Copies allocations that lie in host RAM into buffers in VRAM, in a fixed order and ahead of their use, beside the
/// work of one stream. The allocations stay mapped and whole, so a copy can be dropped at any time. Kernels get a
/// read-only view of a buffer: a write to it faults, and is never lost in silence. Needs the manager's lock.
class Prefetcher {
 public:
  struct Allocation {
    Address address = 0;
    Bytes bytes = 0;
    std::vector<ChunkId> chunks;
    std::uint64_t uses = 0;
    std::set<CUfunction> harmless;  // have run between a copy and its use, and left the allocation as it was
    bool is_recheck = false;        // those were forgotten, to be checked anew
    bool was_dropped = false;       // a copy of it, since its last use
    int spoilt_uses = 0;            // the latest ones in a row before which that happened
  };

  Prefetcher(const driver::Cuda& cuda, Store& store, Standstill& standstill, Stats& stats)
      : cuda_(cuda), store_(store), standstill_(standstill), stats_(stats) {}

  /// `context` is current. False where the driver has no buffers to give; `close` is still needed then.
  bool open(const Context& context, std::vector<Allocation> allocations, Bytes buffer_bytes);

  /// No work may be using the buffers.
  void close();

  /// For a context that ends, along with its streams and events.
  void forget(CUcontext context);
  bool is_open() const { return context_.handle != nullptr; }

  std::span<const Allocation> allocations() const { return allocations_; }
  std::optional<std::size_t> index_of(Address address) const;

  /// Before a launch on the stream. What runs beside a copy for the first time makes that copy due for a check.
  void before_launch(CUfunction function, CUstream stream);

  /// After a launch that may have written the allocation.
  void drop_copy(std::size_t index);

  /// `changed_unnoticed`: the allocation may have changed beside earlier copies too.
  enum class Failure : std::uint8_t { none, driver, changed, changed_unnoticed };
  struct Loan {
    Address view = 0;
    Failure failure = Failure::none;
  };

  /// Makes `stream` wait for the allocation's copy. Unless it fails, call `take_back` after the launch.
  Loan lend(std::size_t index, CUstream stream);
  void take_back() { is_lent_ = false; }
  bool is_lent() const { return is_lent_; }

  /// Starts the copies of what comes after the last loan.
  void fill_ahead(CUstream stream);

 private:
  struct Buffer {
    std::optional<Backing> vram;
    Address view = 0;
    CUevent filled = nullptr;
    std::optional<std::size_t> holds;
    std::set<CUfunction> untried;  // have run since it was filled
  };
  struct Queue {
    CUstream copies = nullptr;
    CUevent reached = nullptr;
  };

  bool open(Buffer& buffer, Bytes bytes);
  Buffer* holder_of(std::size_t index);
  bool fill(Buffer& buffer, std::size_t index, CUstream stream);
  Failure check(Buffer& buffer);

  const driver::Cuda& cuda_;
  Store& store_;
  Standstill& standstill_;
  Stats& stats_;
  Context context_;
  Queue queue_;
  std::vector<Allocation> allocations_;
  std::map<Address, std::size_t> indexes_;
  std::array<Buffer, PrefetchPlanner::kBuffers> buffers_;
  bool is_lent_ = false;
  std::size_t last_lent_ = 0;
};

}  // namespace unstall::spill
