#pragma once

#include <span>

#include "inject/spill/chunk.h"
#include "inject/spill/comparer.h"
#include "inject/spill/contexts.h"

namespace unstall::spill {

/// Copies and remaps chunks of one device. The GPUs must be at a standstill. A step that fails is undone, so each chunk
/// ends up whole in one place or the other.
///
/// A chunk is unmapped from before its bytes are first read until its new backing is complete. So work that passed the
/// barrier by faults, and cannot write to a copy that is about to be dropped or overwritten.
///
/// Arguments do not tell reads from writes, so what leaves is written back unless it proves to be unchanged. The link
/// carries both directions at once: VRAM is emptied and refilled piece by piece.
class Mover {
 public:
  Mover(const driver::Cuda& cuda, PhysicalMemory& physical) : cuda_(cuda), physical_(physical), comparer_(cuda) {}

  /// `out` gives its VRAM to `in`, which has the same size. Either may be null: `out` alone frees its VRAM, and `in`
  /// alone gets new VRAM. `out` must already have a backing on the host.
  struct Swap {
    Chunk* out = nullptr;
    Chunk* in = nullptr;
    CUdeviceptr snapshot_of_out = 0;
    CUdeviceptr snapshot_of_in = 0;  // to be taken, once every `snapshot_of_out` has been used
  };

  struct Result {
    Bytes written_back = 0;
    Bytes spared = 0;  // by a snapshot
    Bytes fetched = 0;
    Nanos copy_time = 0;  // less the mapping before and after, which would make the link seem slow
  };

  /// `room` is the VRAM that may be taken, which is negative past the budget. A chunk that comes alone waits until
  /// those that left alone before it have made room, and stays outside if they do not.
  Result run(const Context& context, std::span<const Swap> swaps, std::int64_t room);

  /// Copies `parts` into `whole`, and maps that in their place. Every backing must have its alias.
  bool join(const Context& context, std::span<const Chunk* const> parts, const Chunk& whole);

  Comparer& comparer() { return comparer_; }

  void forget(CUcontext context) {
    queues_.erase(context);
    comparer_.forget(context);
  }

 private:
  struct Queues {
    CUcontext context = nullptr;
    CUstream out = nullptr;
    CUstream in = nullptr;
    CUstream checks = nullptr;
    CUevent emptied = nullptr;
    std::vector<CUevent> copied;  // one for each job
  };
  struct Job {
    Swap swap;
    CUevent copied = nullptr;
    std::optional<Backing> vram;  // that changes hands
    bool dropped = false;
    bool in_unmapped = false;
    bool unchanged = false;
    bool queued = false;  // all its copies
    Bytes overwritten = 0;
    Nanos copied_at = 0;
  };

  const Queues* queues_of(CUcontext context, std::size_t jobs);
  bool find_vram(Job& job);
  bool is_unchanged(const Job& job, const Queues& queues);
  bool prepare(Job& job, const Queues& queues, Result& result);
  bool enqueue(Job& job, const Queues& queues, Result& result) const;
  void wait_for_copies(Job& job, const Queues& queues) const;
  bool finish_leaving(Job& job, const Queues& queues) const;
  bool finish_arriving(const Job& job, const Queues& queues);
  void finish(Job& job, const Queues& queues);

  /// Each does all of the chunk's mappings, or none.
  bool unmap(const Chunk& chunk) const;
  bool map(const Chunk& chunk, const Backing& backing) const;
  void map_back(const Chunk& chunk, std::span<const Chunk::Mapping> mappings) const;

  const driver::Cuda& cuda_;
  PhysicalMemory& physical_;
  Comparer comparer_;
  std::map<CUcontext, Queues> queues_;
};

}  // namespace unstall::spill
