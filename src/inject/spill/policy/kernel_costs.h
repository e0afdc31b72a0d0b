#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "inject/spill/policy/launch.h"

namespace unstall::spill {

/// One argument of one launch.
struct SlotUse {
  std::uint32_t slot = 0;
  Bytes bytes = 0;
  Bytes outside = 0;
  std::size_t outside_chunks = 0;
  bool stage = false;
  bool is_timed = false;   // or else its cost is a guess
  bool on_trial = false;   // it is left outside to be timed
  bool rereads = false;    // as a launch with only this argument in doubt has shown
  double ns_per_byte = 0;  // what having it outside adds, were it read in place
};

/// A request to time a launch, and where its arguments were.
struct Timing {
  std::uint64_t signature = 0;
  std::vector<std::pair<std::uint32_t, Bytes>> outside;  // by slot
  bool learns = false;                                   // a decision waits for it
  double assumed = 0;                                    // ns that reading in place was taken to add
};

/// Learns what it costs each kernel to read each of its arguments over the link. A launch with several arguments
/// outside only bounds each from above; those that may be costly are then left outside one at a time. That also
/// exposes the stale pointers that libraries leave in their argument blocks. Such a trial can take a hundred times the
/// kernel's time, so after its first few launches one is made only when staging has cost more than the trial can.
class KernelCosts {
 public:
  /// Sets `stage` and the fields after it in each.
  void choose(std::uint64_t signature, std::span<SlotUse> slots, const Link& link);

  /// Whether to time this launch, once `outside` says what it will really read in place.
  std::optional<Timing> request_timing(std::uint64_t signature, std::span<const SlotUse> slots);

  /// Every request must be answered. `time` is empty where the measurement failed.
  void record(const Timing& timing, std::optional<Nanos> time, const Link& link);

 private:
  struct Slot {
    Nanos time = 0;
    Bytes outside = 0;
    bool alone = false;  // no other argument can explain the time
    double staged = 0;   // ns spent on staging it for want of a time of its own
  };
  /// What is known of a kernel says this of a launch with some arguments outside.
  struct Forecast {
    double time = 0;
    std::size_t suspects = 0;  // arguments that may be the cause of a long time
    bool all_known = true;
    bool all_alone = true;
  };
  static constexpr std::uint32_t kFirstCheckPeriod = 16;  // launches between two timings of a known kernel
  struct Kernel {
    std::optional<Nanos> resident;
    std::unordered_map<std::uint32_t, Slot> slots;
    std::uint64_t launches = 0;
    std::uint32_t check_period = kFirstCheckPeriod;
    std::uint32_t until_check = 0;
    bool pending = false;
    bool exploring = false;

    double ns_per_byte(const Slot& slot) const;
    /// A kernel that rereads one argument probably rereads another that has not been outside yet.
    void assume_the_worst(std::uint32_t id, const Link& link);
    void start_over();
    bool is_reread(const Slot& slot, const Link& link) const;
    Forecast forecast(const Timing& timing, const Link& link) const;
    /// Lays a launch's time on the arguments that were outside.
    void share_out(const Timing& timing, Nanos time, std::size_t suspects, const Link& link);
  };

  static void record_in_place(Kernel& kernel, const Timing& timing, Nanos time, const Link& link);

  std::unordered_map<std::uint64_t, Kernel> kernels_;
};

}  // namespace unstall::spill
