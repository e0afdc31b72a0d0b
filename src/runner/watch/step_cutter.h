// Cuts a stream of calls into steps, once a few steps are known.
#pragma once

#include <optional>
#include <span>

#include "runner/watch/history.h"

namespace unstall::watch {

/// How a step is recognised: by a pair of calls in a row that each step has equally often, and mostly once.
struct Anchor {
  std::uint64_t pair = 0;          // 0 where a step ends with each frame
  std::uint32_t times = 1;         // in a step
  std::uint32_t offset = 0;        // how many calls that submit or wait precede the first
  std::uint64_t first_launch = 0;  // a launch_pair for Ring::step_start; 0 where steps have it too often

  // An unusual call can come between the two. The second then stands for the pair, after a whole step's calls.
  std::uint64_t second = 0;  // 0 unless steps have it once, and only in the pair
  std::uint64_t fewest_calls = 0;
};

/// `starts` are the indices at which steps start, and at which the last ends. Empty where no pair will do.
std::optional<Anchor> find_anchor(const History& history, std::span<const std::uint64_t> starts);

/// From the end of the last call of the step before.
struct CutStep {
  Nanos host_start = 0;
  Nanos host_end = 0;
  Nanos time = 0;     // from when the GPU had finished the step before, until it had finished this one
  Nanos silence = 0;  // the longest time in which no call was made
  Nanos idle = 0;     // the longest in which the GPU had no work either
  double launches = 0;
  double blocks = 0;  // of all its kernels
};

class StepCutter {
 public:
  StepCutter(const Anchor& anchor, std::uint64_t from) : anchor_(anchor), next_(from), last_cut_(from) {}

  /// The next whole step among the calls that are timed, if there is one.
  std::optional<CutStep> next(const History& history);

  /// The calls since the last cut, as a step.
  std::optional<CutStep> rest();

  const Anchor& anchor() const { return anchor_; }

  /// The index at which the anchor was last seen.
  std::uint64_t last_cut() const { return last_cut_; }

 private:
  /// The state after a call that submits or waits.
  struct Point {
    Nanos host = 0;
    Nanos reached = 0;
    Nanos silence = 0;  // before it
    Nanos idle = 0;
    double blocks = 0;
    bool is_launch = false;
  };

  bool is_anchor(const Event& call, std::uint64_t token);
  std::optional<CutStep> cut(std::size_t kept);

  Anchor anchor_;
  std::uint64_t next_;
  std::uint64_t last_cut_;
  std::uint64_t last_token_ = 0;
  std::uint32_t seen_ = 0;
  std::optional<std::uint64_t> calls_since_pair_;  // empty where the last cut was not made at the pair
  Point now_;
  std::optional<Point> start_;  // empty before the first cut, and after a loss
  CutStep so_far_;              // of the points that have left `recent_`
  Point last_counted_;
  std::deque<Point> recent_;  // those that may turn out to start the next step
};

}  // namespace unstall::watch
