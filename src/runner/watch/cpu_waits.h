#pragma once

#include <sys/types.h>

#include <deque>
#include <map>

#include "runner/watch/step_judge.h"

namespace unstall::watch {

/// How long the threads that launch were ready to run and had no CPU, as when the host is overloaded or a container is
/// throttled. It comes from the scheduler's statistics, which cost the process nothing, and which some sandboxes lack.
class CpuWaits {
 public:
  explicit CpuWaits(pid_t process) : process_(process) {}

  void note_launch(std::uint32_t thread, Nanos time);
  void read(Nanos now);

  /// What the threads have waited since the last reading.
  void add(Nanos now, Nanos wait);

  /// How much longer they waited in `step` than in a usual one. Readings can lie many steps apart, so the wait between
  /// them is shared with the `others` by the time that each lost. Empty where the system does not tell.
  std::optional<Nanos> excess_in(const CutStep& step, const std::deque<StepJudge::Known>& others, Nanos usual) const;

 private:
  struct Thread {
    Nanos last_launch = 0;
    std::optional<Nanos> waited;
  };
  struct Reading {
    Nanos time = 0;
    Nanos waited = 0;  // since the first
  };

  pid_t process_;
  std::map<std::uint32_t, Thread> threads_;
  std::deque<Reading> readings_;
};

}  // namespace unstall::watch
