#include "analysis/steps/steps.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/steps/annotated_steps.h"
#include "analysis/steps/coverage.h"
#include "analysis/steps/inferred_steps.h"
#include "analysis/steps/requests.h"
#include "trace/notes.h"

namespace unstall {
namespace {

/// From the first launch, so that creating the context and the first allocations are set apart.
Steps whole_run(const Process& process, const std::vector<std::uint32_t>& launches) {
  Steps steps;
  if (process.work.empty()) return steps;
  Step whole{INT64_MAX, INT64_MIN};
  Nanos last_work_end = INT64_MIN;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    whole.begin =
        std::min(whole.begin, launches[i] == kNone ? process.work[i].start : process.calls[launches[i]].start);
    whole.end = std::max(whole.end, launches[i] == kNone ? process.work[i].start + 1 : process.calls[launches[i]].end);
    last_work_end = std::max(last_work_end, process.work[i].end);
  }
  for (const Call& call : process.calls) {
    if (is_sync(call.kind) && call.start < last_work_end) whole.end = std::max(whole.end, call.end);
  }
  whole.end = std::max(whole.end, whole.begin);
  steps.list.push_back(whole);
  steps.first_turn = whole.begin;
  return steps;
}

/// A step across a pause in the recording is no measurement. A whole run becomes one step for each window.
void avoid_pauses(const Process& process, Steps& steps) {
  std::vector<Step> pauses;
  for (const Mark& mark : process.marks) {
    const bool paused = !pauses.empty() && pauses.back().end == INT64_MAX;
    if (mark.kind == MarkKind::paused && !paused) pauses.push_back({mark.time, INT64_MAX});
    if (mark.kind == MarkKind::resumed && paused) pauses.back().end = mark.time;
  }
  std::vector<Step> kept;
  auto pause = pauses.begin();
  for (Step step : steps.list) {
    while (pause != pauses.end() && pause->end <= step.begin) ++pause;
    if (steps.source == StepSource::whole) {
      for (; pause != pauses.end() && pause->begin < step.end; ++pause) {
        if (pause->begin > step.begin) kept.push_back({step.begin, pause->begin});
        step.begin = pause->end;
      }
    }
    if (step.begin <= step.end && (pause == pauses.end() || pause->begin >= step.end)) kept.push_back(step);
  }
  steps.list = std::move(kept);
}

/// A program that never calls `profiler.step()` in its loop has all its batches in one mark.
void mention_inner_loop(const Process& process, const std::vector<std::uint32_t>& launches, Lanes lanes, Steps& steps) {
  constexpr std::ptrdiff_t kFewestTurns = 3;
  if (steps.list.size() != 1) return;
  const Steps inner = infer_steps(process, launches, lanes).steps;
  const auto turns = std::count_if(inner.list.begin(), inner.list.end(),
                                   [&](const Step& turn) { return step_at(steps.list, turn.end - 1) != kNone; });
  if (turns < kFewestTurns || inner.warnings.count(kSetUpSteps) != 0) return;
  steps.warnings.add("loop-in-step",
                     fmt::format("the one marked step holds a loop of {} turns; if those are your steps, "
                                 "name a range or a function of that loop with --step",
                                 turns));
}

/// Whether the GPU was still at work that was launched before the trace began, which would count toward `first`.
bool starts_behind(const Process& process, const std::vector<std::uint32_t>& launches, const Step& first) {
  constexpr Nanos kStepOverBacklog = 20;
  return !launches.empty() && launches.front() != kNone &&
         kStepOverBacklog * (process.work.front().start - process.calls[launches.front()].end) >
             first.end - first.begin;
}

Steps steps_of_watcher(const Process& process, const std::vector<std::uint32_t>& launches, Lanes& lanes) {
  Steps steps{.source = StepSource::annotation, .name = std::string(notes::kStepRange)};
  for (const Range& range : process.ranges) {
    if (steps.list.empty() || range.start >= steps.list.back().end) steps.list.push_back({range.start, range.end});
  }
  if (steps.list.empty()) return steps;
  const Step first = steps.list.front();
  const bool is_needed = steps.list.size() == 1 || process.setting(notes::kFocusStart) == std::to_string(first.begin);
  if (!is_needed && starts_behind(process, launches, first)) steps.list.erase(steps.list.begin());
  steps.first_turn = steps.list.front().begin;
  lanes.lead_with(process.ranges.front().thread);
  return steps;
}

/// A frame ends when a present returns. Empty unless the program presents.
Steps presented_frames(const Process& process, Lanes& lanes) {
  Steps steps{.source = StepSource::annotation, .name = std::string(notes::kPresentCall)};
  if (!notes::uses_vulkan(process)) return steps;
  const Call* last = nullptr;
  bool has_work = false;
  for (const Call& call : process.calls) {
    has_work = has_work || submits_work(call.kind);
    // One frame may be presented to several windows.
    if (!has_work || process.strings[call.name] != notes::kPresentCall) continue;
    if (last != nullptr && call.end > last->end) steps.list.push_back({last->end, call.end});
    if (last == nullptr || call.end > last->end) last = &call;
    has_work = false;
  }
  if (steps.list.empty()) return steps;
  steps.first_turn = steps.list.front().begin;
  lanes.lead_with(last->thread);
  return steps;
}

/// The user's own word comes first, then presents and the profiler's marks, then a range that repeats, then the
/// launches alone.
Steps marked_or_inferred(const Process& process, const std::vector<std::uint32_t>& launches, Lanes& lanes,
                         const std::string& wanted) {
  AnnotatedSteps annotated(process, launches);
  if (notes::is_watched(process) && wanted.empty()) return steps_of_watcher(process, launches, lanes);
  if (Steps frames = wanted.empty() ? presented_frames(process, lanes) : Steps(); !frames.list.empty()) return frames;
  if (!wanted.empty() || !annotated.choose_profiler_steps()) {
    if (std::optional<Steps> requests = find_requests(process, launches, lanes, wanted)) return std::move(*requests);
  }
  std::optional<std::uint32_t> thread =
      wanted.empty() ? annotated.choose_profiler_steps() : annotated.choose_named(wanted);
  const bool marked_by_profiler = thread && wanted.empty();
  if (!thread) {
    InferredSteps inferred = infer_steps(process, launches, lanes);
    thread = wanted.empty() ? annotated.choose_repeating(inferred)
                            : annotated.choose_function(wanted, inferred.steps.list.size());
    if (!thread) return std::move(inferred.steps);
  }
  lanes.lead_with(*thread);
  Steps steps = annotated.steps();
  if (marked_by_profiler) mention_inner_loop(process, launches, lanes, steps);
  return steps;
}

}  // namespace

Steps find_steps(const Process& process, const std::vector<std::uint32_t>& launches, Lanes& lanes,
                 const std::string& wanted) {
  Steps steps = marked_or_inferred(process, launches, lanes, wanted);
  if (steps.requests.empty()) avoid_pauses(process, steps);
  if (steps.list.empty()) {
    steps = whole_run(process, launches);
    avoid_pauses(process, steps);
  }
  measure_coverage(process, launches, steps);
  return steps;
}

std::uint32_t Steps::step_of(const Process& process, std::uint32_t call) const {
  return requests.empty() ? step_at(list, process.calls[call].start) : requests[call];
}

std::uint32_t step_at(const std::vector<Step>& steps, Nanos time) {
  const auto step =
      std::partition_point(steps.begin(), steps.end(), [&](const Step& each) { return each.end <= time; });
  return step != steps.end() && step->begin <= time ? static_cast<std::uint32_t>(step - steps.begin()) : kNone;
}

}  // namespace unstall
