#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "inject/prewarm/plan_loader.h"
#include "inject/shim/bypasses.h"
#include "inject/shim/graph_pointers.h"
#include "inject/shim/ipc_memory.h"
#include "inject/shim/torch_tensors.h"
#include "inject/spill/manager.h"
#include "protocol/ledger.h"

namespace unstall::shim {

struct Settings {
  std::optional<Bytes> budget;
  Bytes host_limit = 0;
  Nanos patience = 0;
  bool keep_cache = false;
  bool overlap = false;
  std::string ledger;
  std::string plan;
  std::string watcher;
};

/// Read from the environment, when the shim is loaded.
const Settings& settings();

/// The manager, and what the hooks keep beside it under the same lock.
struct Spilling : spill::Manager {
  Spilling(const driver::Cuda& driver, spill::HostAllowance& allowance, spill::Stats& counters);

  /// Left to the driver, and only counted: it is shared, or has properties that a frame cannot have.
  struct Fixed {
    spill::Context context;
    Bytes bytes = 0;
  };

  KernelArguments arguments;
  Bypasses bypasses;
  IpcMemory ipc;
  TorchTensors tensors;
  std::vector<spill::Pointer> pointers;  // of the launch in hand
  std::unordered_map<CUgraphExec, GraphPointers> graphs;
  std::unordered_map<std::uint64_t, Fixed> fixed;      // by address or handle
  std::unordered_map<CUmemoryPool, int> pool_devices;  // of the program's own pools that we can serve
  Bytes held_at_cache_flush = 0;
  std::atomic<bool> met_unknown_function = false;

  void count_fixed(std::uint64_t key, const Fixed& memory);
  void uncount_fixed(std::uint64_t key);

  /// Empty for a pool that is shared, or lies elsewhere than on a device.
  std::optional<int> device_of(CUmemoryPool pool) const;

  /// When code is unloaded: another kernel may get the same handle.
  void forget_code();

  /// For a context that is destroyed.
  void end_context(CUcontext context);
};

/// The shim's state in a process that uses CUDA. Never destroyed: hooks run until the process is gone.
struct Process {
  explicit Process(const driver::Cuda& driver);

  driver::Cuda cuda;
  Ledger& ledger;
  Ledger::Entry& entry;
  SharedAllowance allowance;
  std::optional<Spilling> spilling;
  std::optional<prewarm::PlanLoader> plan_loader;
};

/// Null until the driver is initialised, and in a child that was forked after that, where CUDA is unusable.
Process* process();

/// Set by `process`, so that a launch need not call it.
inline constinit std::atomic<Spilling*> known_spilling = nullptr;

/// Null also without --vram.
inline Spilling* spilling() {
  if (Spilling* known = known_spilling.load(std::memory_order_acquire)) [[likely]]
    return known;
  return process() == nullptr ? nullptr : known_spilling.load();
}

/// On the current device. False where nothing could be moved out.
bool yield_vram_to_driver();

}  // namespace unstall::shim
