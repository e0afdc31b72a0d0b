#pragma once

#include <utility>

#include "base/uncancellable.h"
#include "inject/spill/handles.h"
#include "inject/spill/heap.h"
#include "inject/spill/overlap.h"
#include "inject/spill/watcher.h"

namespace unstall::spill {

/// All of one process's spilling. `mutex` guards everything but `contexts` and the barrier, and is taken before the
/// barrier. Its holder never waits for the loader's lock, since a library's constructor may call CUDA.
struct Manager {
  Manager(const driver::Cuda& driver, HostAllowance& allowance, Stats& counters, Bytes budget, Nanos patience,
          Standstill::FindBypass find_bypass)
      : cuda(driver),
        stats(counters),
        contexts(cuda),
        standstill(cuda, contexts, stats, patience, std::move(find_bypass)),
        store(cuda, contexts, standstill, allowance, stats, budget),
        heap(cuda, contexts, store, standstill),
        handles(store),
        watcher(cuda, store, standstill, stats),
        overlap(cuda, contexts, store, heap, standstill, stats) {}

  /// For a context that is destroyed. Its allocations end with it, as plain ones do.
  void forget(CUcontext context) {
    forget_queues(context);
    heap.forget(context);
  }

  void forget_queues(CUcontext context) {
    contexts.forget(context);
    watcher.forget(context);
    overlap.forget(context);
    store.forget(context);
    standstill.forget(context);
  }

  const driver::Cuda& cuda;
  Stats& stats;
  UncancellableMutex mutex;
  Contexts contexts;
  Standstill standstill;
  Store store;
  Heap heap;
  Handles handles;
  Watcher watcher;
  Overlap overlap;  // sees launches only under --overlap
};

}  // namespace unstall::spill
