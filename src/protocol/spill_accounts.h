#pragma once

#include <atomic>

#include "base/units.h"

namespace unstall::spill {

using Counter = std::atomic<std::uint64_t>;

/// One process's figures, over all its devices. They live in shared memory, so they outlast a crash.
struct Stats {
  Counter budget;
  Counter peak;  // of all that the program held
  Counter peak_outside;
  Counter bytes_in;
  Counter bytes_out;
  Counter moves;
  Counter move_ns;
  Counter in_place_ns;
  Counter host_setup_ns;
  Counter link_bytes_per_second;  // 0 until a move was timed
  Counter turn_launches;
  Counter turn_bytes;
  Counter turn_ns;
  Counter redirected;  // launches, under --overlap
  Counter bytes_prefetched;
  Counter trial_ns;
  Counter drains_given_up;
  Counter drain_ns_lost;
  Counter placed_outside;    // for good, since it cannot move
  Counter over_budget;       // the most by which what must be in VRAM has passed it
  Counter refused;           // allocations past the host limit
  Counter cache_flushes;     // asked of the framework
  Counter flush_unanswered;  // 1 while such a request has not been followed by a second try
};

inline void raise_to(Counter& counter, std::uint64_t value) {
  if (value > counter.load(std::memory_order_relaxed)) counter.store(value, std::memory_order_relaxed);
}

/// The host RAM that all processes of one run may take together.
class HostAllowance {
 public:
  virtual ~HostAllowance() = default;
  virtual Bytes limit() const = 0;
  virtual Bytes left() const = 0;
  virtual bool take(Bytes bytes) = 0;
  virtual void give_back(Bytes bytes) = 0;
};

}  // namespace unstall::spill
