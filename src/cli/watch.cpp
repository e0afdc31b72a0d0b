#include <fmt/core.h>
#include <sys/wait.h>

#include <cstring>
#include <set>

#include "base/errors.h"
#include "base/replacement.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/fixed_program.h"
#include "cli/step_finder.h"
#include "output/prometheus/metrics.h"
#include "output/terminal/watch.h"
#include "runner/child.h"
#include "runner/watch/trace_folder.h"
#include "runner/watch/watcher.h"

namespace unstall {
namespace {

constexpr Bytes kMostOfTraces = 256 * kMiB;
constexpr Nanos kMetricsPeriod = kSecond;
constexpr Nanos kRestPerExplanation = 10;  // times what the last one took, so that they use a tenth of a core at most
constexpr Nanos kRestSavedUp = 2 * kSecond;

/// Explains each incident, and writes the traces of as many as the limits allow.
class IncidentKeeper {
 public:
  explicit IncidentKeeper(const WatchOptions& options)
      : folder_(options.folder, options.max_size.value_or(kMostOfTraces)) {}

  void keep(watch::Subject& subject, const watch::Incident& incident) {
    const Nanos now = read_clock();
    const bool is_urgent = is_any(incident.trigger, {"signal", "crash"}) && ++urgent_ <= kMostUrgent + asked_;
    watch::SlowSpell& spell = subject.spell();
    const bool goes_on = incident.step && spell.add(incident.step->number);
    if (goes_on || !(is_urgent || folder_.take_turn(now))) {
      const std::string kind = incident.step ? kind_of(subject, incident, now) : "";
      const bool is_new_cause = incident.step && kind != "unknown" && traced_kinds_.insert(kind).second;
      if (!is_new_cause && !(goes_on && spell.is_news(kind, incident.step->step.time) && folder_.take_turn(now))) {
        ++skipped_;
        if (incident.step) subject.count_slow_step(kind);
        return;
      }
    }
    const Process trace = subject.trace_of(incident, now, &symbolizer_);
    const WatchedMoment moment = explain_watched_moment(trace).value_or(WatchedMoment());
    if (incident.step) {
      subject.count_slow_step(moment.kind);
      spell.note_trace(moment.kind, moment.time);
      traced_kinds_.insert(moment.kind);
    }
    write(trace, moment, subject.pid());
  }

  /// Traces that the user asks for are written at any rate.
  void allow(std::size_t traces) { asked_ += traces; }

  std::size_t written() const { return folder_.written(); }

  void say_summary() const {
    if (folder_.written() == 0) return;
    say(fmt::format(
        "wrote {} to {}{}{}; `unstall report {}` explains the last",
        count_text(static_cast<double>(folder_.written()), "trace", "traces"), folder_.path(),
        folder_.deleted() == 0 ? "" : fmt::format(", of which the {} oldest made room", folder_.deleted()),
        skipped_ == 0 ? "" : fmt::format("; {} more came too fast, or were too alike, to get one", skipped_),
        shell_word(last_path_)));
  }

 private:
  static constexpr std::size_t kMostUrgent = 16;  // later crashes take their turns

  std::string kind_of(watch::Subject& subject, const watch::Incident& incident, Nanos now) {
    if (now < rested_at_) return "unknown";
    std::string kind = explain_watched_moment(subject.trace_of(incident, now, nullptr)).value_or(WatchedMoment()).kind;
    rested_at_ = std::max(rested_at_, now - kRestSavedUp) + kRestPerExplanation * (read_clock() - now);
    return kind;
  }

  void write(const Process& trace, const WatchedMoment& moment, pid_t pid) {
    std::string program(trace.setting("program").substr(0, 32));
    std::ranges::replace_if(
        program, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    const std::string step = moment.step == 0 ? "" : fmt::format("-step-{}", moment.step);
    try {
      last_path_ = folder_.write(fmt::format("{}-{}{}-{}", program, pid, step, moment.trigger), trace);
      say(describe_moment(moment) + "; wrote " + last_path_);
    } catch (const UsageError& error) {
      say(describe_moment(moment) + "; no trace: " + error.what());
    }
  }

  watch::TraceFolder folder_;
  Symbolizer symbolizer_;
  std::string last_path_;
  std::set<std::string> traced_kinds_;  // the first of each needs no turn
  std::size_t skipped_ = 0;
  std::size_t urgent_ = 0;
  std::size_t asked_ = 0;
  Nanos rested_at_ = 0;
};

class MetricsFile {
 public:
  MetricsFile(std::string path, const RunOptions& others) : path_(std::move(path)) {
    if (path_ == "-") throw UsageError("the standard output is the program's; give --metrics a file");
    if (!path_.empty()) require_output(path_, OutputKind::metrics, {others.stats, others.prewarm});
  }

  void update(const watch::Watcher& watcher, std::size_t traces, bool last) {
    if (path_.empty() || (!last && read_clock() < next_)) return;
    next_ = read_clock() + kMetricsPeriod;
    try {
      write_file(path_, metrics_text(watcher.logs(), traces));
    } catch (const UsageError& error) {
      if (!std::exchange(has_failed_, true)) say(error.what());
    }
  }

 private:
  std::string path_;
  Nanos next_ = 0;
  bool has_failed_ = false;
};

/// The program must outlive any failure of its watcher.
void guarded(bool& has_failed, const std::function<void()>& work) {
  try {
    if (!has_failed) work();
  } catch (const std::exception& error) {
    has_failed = true;
    say(std::string("the program runs on unwatched: ") + error.what());
  }
}

}  // namespace

int run_watch(const RecordOptions& options, const WatchOptions& watching) {
  const ReportOptions& report = options.read.report;
  IncidentKeeper keeper(watching);
  MetricsFile metrics(watching.metrics, options.run);
  watch::Watcher watcher(find_steps_of_watched, {watching.slow, report.model.frame.value_or(0), report.watchdog},
                         [&](watch::Subject& subject, const watch::Incident& each) { keeper.keep(subject, each); });
  RunOptions run = options.run;
  run.watch = watcher.address();
  bool has_failed = false;
  const auto on_event = [&](int signal) {
    guarded(has_failed, [&] {
      watcher.poll();
      if (signal == SIGUSR1) {
        keeper.allow(watcher.logs().size());
        if (watcher.take_stock() == 0) say("no process uses the GPU right now, so there is no trace to write");
      }
      metrics.update(watcher, keeper.written(), false);
    });
    return signal == SIGUSR1;
  };
  const int status = FixedProgram(run, report.model.frame)
                         .run(
                             options.command, {}, [] {}, on_event);
  guarded(has_failed, [&] {
    watcher.finish(WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "", status == 0);
    metrics.update(watcher, keeper.written(), true);
    for (const std::string& line : describe_steps(watcher.logs())) say(line);
    if (watcher.logs().empty())
      say("no process was watched: the program never used CUDA or Vulkan, or cleared its environment");
    keeper.say_summary();
  });
  return pass_on_status(status);
}

}  // namespace unstall
