#pragma once

#include "inject/spill/prefetcher.h"
#include "inject/spill/redirect_trial.h"

namespace unstall::spill {

/// What --overlap adds. It finds a loop that rereads more than fits, has a part of that prefetched, and redirects the
/// arguments of kernels that have passed a trial. Whatever it cannot follow ends the plan, and the policy takes over
/// again. Needs the manager's lock.
class Overlap {
 public:
  Overlap(const driver::Cuda& cuda, Contexts& contexts, Store& store, Heap& heap, Standstill& standstill, Stats& stats)
      : cuda_(cuda),
        contexts_(contexts),
        store_(store),
        heap_(heap),
        standstill_(standstill),
        stats_(stats),
        prefetcher_(cuda, store, standstill, stats) {}

  struct Kernel {
    Context context;
    CUstream stream = nullptr;
    CUfunction function = nullptr;
    std::vector<Pointer> pointers;
    std::optional<Redirect> redirect;
    std::vector<std::uint32_t> redirected_slots;
    bool needs_trial = false;
  };

  /// Decides on a redirect, and takes its pointers out of `kernel`, since the policy must not see them. Call `observe`
  /// or, for a trial, `try_out` next, and `after_launch` at last.
  void before_launch(Kernel& kernel);

  /// With what the policy has made of the kernel's arguments.
  void observe(const Kernel& kernel, std::span<const SlotUse> uses);

  /// Gives the launch's result, or nothing where it is still to be made, with no redirect.
  std::optional<CUresult> try_out(const Kernel& kernel, const RedirectTrial::Subject& subject);

  /// Only now is the launch in its stream, ahead of any copy that another thread may start.
  void after_launch(const Kernel& kernel);

  /// After work that may write the allocation at `address`, or frees it. True where a copy may still be reading it.
  bool touch(Address address);
  void before_waiting_to_free(Address address);

  /// After work that may write anything.
  void interrupt();

  void forget(CUcontext context);
  void forget_code();

 private:
  /// A stream's handle can mean another stream in another context or thread.
  struct Lane {
    CUcontext context = nullptr;
    CUstream stream = nullptr;
    pthread_t thread = 0;
    bool operator==(const Lane&) const = default;
  };
  struct Known {
    std::set<std::uint32_t> reread_slots;
    std::set<std::vector<std::uint32_t>> verified;  // sets of slots that hold one address
    int trials = 0;
    bool refused = false;
  };

  static Lane lane_of(const Kernel& kernel);
  void start(const Kernel& kernel);
  void end_plan();
  void close_ended_plan();
  void review_plan();
  void exclude(Address address);
  bool redirect(Kernel& kernel, Address from, std::size_t index);
  void refuse(CUfunction function, const char* objection);

  const driver::Cuda& cuda_;
  Contexts& contexts_;
  Store& store_;
  Heap& heap_;
  Standstill& standstill_;
  Stats& stats_;
  PrefetchPlanner planner_;
  Prefetcher prefetcher_;
  std::map<CUfunction, Known> known_;
  std::set<std::uint64_t> excluded_;  // allocations, by serial
  Lane lane_;
  int device_ = 0;
  bool in_force_ = false;
  Bytes buffer_bytes_ = 0;
  Tick now_ = 0;
  Tick turn_ = 0;
  Tick started_at_ = 0;
  Tick last_redirect_ = 0;
  Tick review_at_ = 0;
  Tick resume_at_ = 0;
  Tick turns_of_pause_ = 0;
  bool said_refusal_ = false;
};

}  // namespace unstall::spill
