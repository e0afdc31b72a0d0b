#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

namespace unstall {

/// Over all processes of a run. Peaks are sums of each process's own.
struct SpillSummary {
  Bytes budget = 0;
  Bytes host_limit = 0;
  Bytes peak = 0;
  Bytes peak_outside = 0;
  Bytes placed_outside = 0;
  Bytes over_budget = 0;
  Bytes bytes_in = 0;
  Bytes bytes_out = 0;
  std::uint64_t moves = 0;
  Nanos move_time = 0;
  Nanos in_place_time = 0;
  Nanos host_setup_time = 0;
  Nanos drain_time_lost = 0;
  std::uint64_t drains_given_up = 0;
  std::uint64_t refused = 0;
  std::uint64_t cache_flushes = 0;
  bool flush_unanswered = false;
  double link_gb_s = 0;  // 0 where no move was timed

  bool overlap = false;
  std::uint64_t redirected = 0;  // launches
  Bytes bytes_prefetched = 0;
  Nanos trial_time = 0;

  /// The last turn of the loop, in the process whose link is busiest.
  std::uint64_t turn_launches = 0;
  Bytes turn_bytes = 0;
  Nanos turn_time = 0;

  Nanos cost() const { return move_time + in_place_time + host_setup_time + drain_time_lost; }
};

struct PrewarmSummary {
  std::uint64_t hits = 0;
  std::uint64_t late = 0;
  std::uint64_t unplanned = 0;
  std::uint64_t modules = 0;
  std::uint64_t kernels = 0;
  std::uint64_t pipeline_caches = 0;
  std::uint64_t stale = 0;
  Nanos load_time = 0;
};

/// How to make a remedy permanent.
struct Edit {
  std::string how;
  std::string place;  // "train.py:12", or empty where no one line is meant
  std::string line;   // what stands there
  bool operator==(const Edit&) const = default;
};

struct RemedyEffect {
  std::string name;
  std::vector<Edit> edits;  // none where it never took effect
  std::string reason;       // why it did not, there or somewhere
  bool failed = false;      // after it was applied
};

struct RunSummary {
  std::vector<RemedyEffect> remedies;
  std::size_t processes = 0;  // that used the GPU with the fixes
  std::optional<SpillSummary> vram;
  std::optional<PrewarmSummary> prewarm;
  std::optional<Nanos> frame;

  /// Empty where there is no frame budget, or no loop was seen.
  std::optional<bool> fits_frame() const {
    if (!vram || !frame || (vram->peak_outside != 0 && vram->turn_launches == 0)) return std::nullopt;
    return vram->turn_time <= *frame;
  }
};

}  // namespace unstall
