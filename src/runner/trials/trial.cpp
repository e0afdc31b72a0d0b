#include "runner/trials/trial.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <numeric>

#include "runner/apply/applied_remedies.h"
#include "runner/apply/remedies.h"
#include "runner/shim_run.h"
#include "runner/watch/watcher.h"

namespace unstall {
namespace {

// The limits on time are those of the measured half of the steps.
constexpr std::size_t kEnoughSteps = 14;
constexpr std::size_t kEnoughLongSteps = 8;
constexpr std::size_t kStepsPastPrefetching = 48;  // eight workers hold sixteen batches
constexpr Nanos kShortestMeasurement = kSecond / 2;
constexpr Nanos kMeasurementOfUpdates = kSecond;
constexpr Nanos kMeasurementOfOtherSteps = 2 * kSecond;
constexpr Nanos kUnsteadyMeasurement = 4 * kSecond;
constexpr Nanos kLongestMeasurement = 8 * kSecond;
constexpr Nanos kLongStep = 200 * kMillisecond;
constexpr Nanos kWaitForAnUpdate = 30 * kSecond;  // in a program that has an optimizer
constexpr Nanos kWaitForJax = 60 * kSecond;       // whose first launches are those of its compiler

constexpr Nanos kTimeToWriteSteps = 400 * kMillisecond;
constexpr Nanos kPatience = 20 * kSecond;
constexpr Nanos kPatienceWithACompiler = 900 * kSecond;

struct Stepping {
  std::string kind;
  std::vector<Nanos> times;
  Nanos last_end = 0;     // on the host's clock
  Nanos of_launches = 0;  // how long they have repeated, where the kind is empty
};

Stepping stepping_of(const std::string& kind, const Journal& journal, const watch::Watcher& watcher) {
  Stepping stepping{kind};
  if (kind.empty()) {
    const std::vector<StepLog> logs = watcher.logs();
    if (logs.empty()) return stepping;
    const StepLog& log = logs.front();
    stepping = {"", log.times, log.first_step + log.total, log.total};
  } else if (const auto ends = journal.step_ends.find(kind); ends != journal.step_ends.end()) {
    for (std::size_t i = 1; i < ends->second.size(); ++i)
      stepping.times.push_back(ends->second[i] - ends->second[i - 1]);
    stepping.last_end = ends->second.back();
  }
  return stepping;
}

/// A program's own steps mean the same whatever a remedy does to its launches.
std::string best_kind(const Journal& journal) {
  std::string best;
  std::size_t most = 2;
  for (const auto& [kind, ends] : journal.step_ends) {
    if (ends.size() > most) std::tie(best, most) = std::pair(kind, ends.size());
  }
  for (const char* kind : {"update", "backward"}) {
    if (journal.step_ends.contains(kind) && journal.step_ends.at(kind).size() > 2) return kind;
  }
  return best;
}

bool has_remedy(const TrialPlan& plan, bool (*test)(const Remedy&)) {
  return std::ranges::any_of(plan.remedies, [&](const std::string& name) { return test(remedy_named(name)); });
}

bool is_measured(const TrialPlan& plan, const Stepping& stepping, const Journal& journal) {
  const Pace pace = pace_of(stepping.times);
  const bool awaits_updates = plan.baseline == nullptr && journal.trains && stepping.kind != "update";
  if (awaits_updates) return pace.duration > kWaitForAnUpdate;
  if (journal.frameworks.contains("jax") && stepping.kind.empty() && stepping.of_launches < kWaitForJax) return false;
  // The tokens of a first answer can be steady, and five times slower than later ones.
  if (journal.prompts != 0 && journal.prompts <= 2 && pace.duration < kWaitForAnUpdate / 2) return false;
  const bool prefetches = has_remedy(plan, [](const Remedy& remedy) { return remedy.name == "workers"; });
  const bool are_long =
      pace.duration >
      (pace.is_steady() && !prefetches && stepping.kind == "update" ? kMeasurementOfUpdates : kLongestMeasurement);
  if (are_long && pace.count >= kEnoughLongSteps && pace.step > kLongStep) return true;
  if (pace.count < (prefetches ? kStepsPastPrefetching : kEnoughSteps)) return false;
  const bool settled = pace.is_steady() || pace.duration > kUnsteadyMeasurement || !plan.recorder.empty();
  // The watcher keeps only the latest steps.
  const bool is_full = stepping.kind.empty() && pace.count >= StepLog::kMostTimes;
  if (plan.baseline == nullptr)
    return is_full ||
           (settled && pace.duration > (stepping.kind == "update" ? kMeasurementOfUpdates : kMeasurementOfOtherSteps));
  if (!plan.recorder.empty() && stepping.kind == "update") return true;
  const Pace& theirs = plan.baseline->pace;
  const bool as_far =
      pace.count >= theirs.count || pace.duration > 2 * std::max(theirs.duration, kUnsteadyMeasurement / 2);
  return is_full || (settled && as_far && (pace.duration > kShortestMeasurement || !plan.recorder.empty()));
}

Nanos patience_for(const TrialPlan& plan) {
  if (plan.baseline == nullptr) return INT64_MAX;
  const bool slow = has_remedy(plan, [](const Remedy& remedy) { return remedy.starts_slowly; });
  return (slow ? kPatienceWithACompiler : kPatience) + 4 * plan.baseline->start_up + 10 * plan.baseline->pace.step;
}

std::string failure_of(int status, const std::string& log) {
  constexpr std::streamoff kTail = 4096;
  constexpr std::size_t kLongestLine = 200;
  std::ifstream file(log, std::ios::ate);
  file.seekg(std::max<std::streamoff>(0, file.tellg() - kTail));
  std::string last;
  std::string error;
  for (std::string line; std::getline(file, line);) {
    if (line.find("Error") != std::string::npos && !line.starts_with(' ')) error = line;
    if (!line.empty()) last = line;
  }
  const std::string how = WIFSIGNALED(status)
                              ? std::string("it was ended by a signal (") + strsignal(WTERMSIG(status)) + ")"
                              : "it failed with status " + std::to_string(WEXITSTATUS(status));
  return last.empty() ? how : how + ": " + (error.empty() ? last : error).substr(0, kLongestLine);
}

}  // namespace

TrialRun run_trial(TrialGround& ground, const std::vector<std::string>& command, const TrialPlan& plan,
                   const watch::StepFinder& finder) {
  watch::Watcher watcher(finder, {}, nullptr);
  const ShimRun shim({.watch = watcher.address()});
  AppliedRemedies remedies(plan.remedies, plan.surveyed, plan.recorder.empty() ? "same" : "redraw");
  std::map<std::string, std::string> environment = plan.recorder;
  environment.insert(shim.environment().begin(), shim.environment().end());
  environment.insert(remedies.environment().begin(), remedies.environment().end());
  const auto look = [&] {
    watcher.poll();
    const Journal& journal = remedies.journal();
    return stepping_of(plan.baseline != nullptr ? plan.baseline->step_kind : best_kind(journal), journal, watcher);
  };

  TrialRun run;
  const Nanos start = read_clock();
  TrialProcess process(ground, command, environment, plan.log);
  Stepping stepping;
  for (Nanos last_progress = start;; ground.pause()) {
    const std::optional<int> status = process.status();
    if (status) watcher.finish("", true);
    const Nanos before = stepping.last_end;
    stepping = look();
    if (stepping.last_end != before) last_progress = read_clock();
    if (status) {
      run.end = *status == 0 ? TrialRun::End::finished : TrialRun::End::crashed;
      if (*status != 0) run.failure = failure_of(*status, plan.log);
    } else if (ground.interruption() != 0) {
      run.end = TrialRun::End::interrupted;
    } else if (read_clock() > plan.deadline) {
      run.end = TrialRun::End::out_of_time;
    } else if (read_clock() - last_progress > patience_for(plan)) {
      run.end = TrialRun::End::hung;
    } else if (!is_measured(plan, stepping, remedies.journal())) {
      continue;
    }
    break;
  }
  for (const StepLog& log : watcher.logs()) run.vram = std::max(run.vram, log.peak_vram);
  run.step_kind = stepping.kind;
  run.pace = pace_of(stepping.times);
  const Nanos at_pace = run.pace.step * std::ssize(stepping.times);
  run.start_up = std::max<Nanos>(0, stepping.last_end - start - at_pace);
  // A program that dies of SIGINT, as Python does too, skips the exit handler that writes the recorder's last steps.
  if (!plan.recorder.empty() && run.end == TrialRun::End::measured) ground.pause(kTimeToWriteSteps);
  // The pace of steps that are being interrupted does not count.
  process.end([&] {
    const Stepping now = look();
    return now.kind.empty() && !watcher.logs().empty() ? watcher.logs().front().count : now.times.size();
  });
  run.results = remedies.journal().results;
  run.effects = remedies.effects();
  return run;
}

}  // namespace unstall
