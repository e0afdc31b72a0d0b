#pragma once

#include "protocol/step_log.h"
#include "runner/symbolizer.h"
#include "runner/watch/cpu_waits.h"
#include "runner/watch/listener.h"
#include "runner/watch/slow_spell.h"
#include "runner/watch/step_tracker.h"

namespace unstall::watch {

/// A moment that is worth a trace.
struct Incident {
  std::string trigger;  // as in trace/notes.h
  std::string detail;
  std::optional<LateStep> step;  // without one, it is about the present
};

/// One watched process.
class Subject {
 public:
  Subject(Listener::Arrival arrival, const StepFinder& finder, const Limits& limits, bool wants_stacks);

  /// Reads what is new. `last` says that the process has ended, or is to be left alone.
  std::vector<Incident> poll(Nanos now, bool last);

  /// Whether it has ended, or has become another program.
  bool is_gone();

  /// Once it is gone: what is known of its crash, or nothing after an orderly end.
  std::optional<std::string> crash() const;

  /// The steps around the incident. Without `symbolizer`, native frames have no names.
  Process trace_of(const Incident& incident, Nanos now, Symbolizer* symbolizer);

  void sample_closely(Nanos until) { reader_->ring().late_until = until; }
  void count_slow_step(const std::string& cause) { ++log_.slow_steps[cause]; }
  SlowSpell& spell() { return spell_; }
  StepLog log() const;
  pid_t pid() const { return pid_; }

 private:
  void count_memory(const Event& call);
  void guide_the_process(Nanos now);
  void take_late_steps(Nanos now, bool last, std::vector<Incident>& incidents);
  std::vector<CutStep> steps_around(const Incident& incident);
  std::vector<Event> open_calls(Nanos now) const;

  pid_t pid_;
  std::unique_ptr<RingReader> reader_;
  Limits limits_;
  History history_;
  StepTracker tracker_;
  CpuWaits cpu_waits_;
  SlowSpell spell_;
  std::vector<Event> events_;
  std::unordered_map<std::uint64_t, Bytes> allocations_;
  StepLog log_;
  std::string stack_start_;  // changes with an exec
  bool replaced_ = false;
  bool failed_for_good_ = false;
  Nanos last_call_ = 0;
  Nanos last_refusal_ = 0;  // of memory
  Nanos reported_hang_ = 0;
};

}  // namespace unstall::watch
