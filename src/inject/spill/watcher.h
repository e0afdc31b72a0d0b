#pragma once

#include <memory>

#include "inject/spill/store.h"

namespace unstall::spill {

/// Two events around one launch. The launching thread uses it outside the manager's lock.
class Stopwatch {
 public:
  void start(CUstream stream);
  void stop(CUstream stream, bool launched);

 private:
  friend class Watcher;
  enum class State : std::uint8_t { open, running, failed };

  const driver::Cuda* cuda_ = nullptr;
  Context context_;
  Timing timing_;
  std::array<CUevent, 2> events_{};
  bool started_ = false;
  Nanos call_time_ = 0;
  std::atomic<State> state_ = State::open;
};

/// Shows each launch to the policy, has its moves made, and brings it the times that it asks for. Needs the manager's
/// lock.
class Watcher {
 public:
  Watcher(const driver::Cuda& cuda, Store& store, Standstill& standstill, Stats& stats)
      : cuda_(cuda), store_(store), standstill_(standstill), stats_(stats) {}

  /// Null unless the launch is to be timed.
  std::shared_ptr<Stopwatch> before_launch(const Context& context, std::uint64_t signature,
                                           std::span<const Pointer> pointers);

  /// What the policy made of that launch's arguments; none where it was not asked.
  std::span<const SlotUse> uses() const { return uses_; }
  void forget(CUcontext context);

 private:
  std::shared_ptr<Stopwatch> lend(const Context& context, Timing timing);
  bool collect(Stopwatch& watch);
  void await_first_timing(std::uint64_t signature);
  void collect_finished();
  void publish(const Policy& policy, double in_place_before);

  const driver::Cuda& cuda_;
  Store& store_;
  Standstill& standstill_;
  Stats& stats_;
  Launch launch_;
  std::span<const SlotUse> uses_;
  std::deque<std::shared_ptr<Stopwatch>> lent_;
  std::map<CUcontext, std::vector<std::array<CUevent, 2>>> spare_;
  std::uint32_t launches_ = 0;
};

}  // namespace unstall::spill
