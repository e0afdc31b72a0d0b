#include "analysis/report/watched_moment.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/steps/coverage.h"
#include "analysis/steps/inferred_steps.h"
#include "base/units.h"
#include "trace/launches.h"
#include "trace/names.h"
#include "trace/notes.h"

namespace unstall {
namespace {

constexpr std::size_t kMostThreadsTold = 8;

Nanos noted_time(const Process& process, std::string_view key) {
  return std::clamp<Nanos>(std::strtoll(std::string(process.setting(key)).c_str(), nullptr, 10), 0, kMaxTime);
}

void explain_present(const Process& process, Nanos now, WatchedMoment& moment) {
  std::map<std::uint32_t, const Call*> last_calls;
  std::map<std::uint32_t, const Sample*> last_samples;
  for (const Call& call : process.calls) last_calls[call.thread] = &call;
  for (const Sample& sample : process.samples) last_samples[sample.thread] = &sample;
  for (const Work& work : process.work) {
    if (!work.unfinished || work.end - work.start < std::max(moment.usual, kSecond / 10)) continue;
    moment.kind = "gpu";
    moment.kernel = work_name(process, work);
    moment.cause =
        fmt::format("the GPU had been at {} for {}", short_work_name(process, work), time_text(work.end - work.start));
  }
  for (const auto& [thread, call] : last_calls) {
    if (moment.notes.size() == kMostThreadsTold) break;
    const Sample* sample = last_samples[thread];
    const bool is_open = call->end >= now;
    const bool sampled = sample != nullptr && sample->time >= (is_open ? call->start : call->end);
    const StackText stack = describe_stack(process, sampled ? sample->stack : call->stack);
    if (moment.stack.empty() || is_open) moment.keep(stack);
    const std::string_view name = process.strings[call->name];
    moment.notes.push_back(
        is_open ? fmt::format("Thread {} had been in {} for {}{}.", thread, name, time_text(now - call->start),
                              stack.place.empty() ? "" : "," + stack.place)
                : fmt::format("The last call of thread {} was {}{}{}{}.", thread, name,
                              call->kernel == 0 ? "" : " of " + short_kernel_name(process.strings[call->kernel]),
                              call->result == 0 ? "" : fmt::format(", which failed with error {}", call->result),
                              stack.place.empty() ? "" : (sampled ? "; then it was" : ",") + stack.place));
  }
}

}  // namespace

std::optional<WatchedMoment> explain_watched_moment(const Process& process) {
  if (!notes::is_watched(process)) return std::nullopt;
  WatchedMoment moment{{},
                       std::string(process.setting(notes::kTrigger)),
                       std::string(process.setting(notes::kDetail)),
                       static_cast<std::uint64_t>(noted_time(process, notes::kStepNumber)),
                       noted_time(process, notes::kFocusTime),
                       noted_time(process, notes::kUsualStep)};
  const Step focus{noted_time(process, notes::kFocusStart), noted_time(process, notes::kFocusEnd)};
  if (!moment.is_about_a_step()) {
    explain_present(process, focus.end, moment);
    return moment;
  }
  std::vector<Step> others;
  for (const Range& range : process.ranges) {
    if (range.end <= focus.begin || range.start >= focus.end) others.push_back({range.start, range.end});
  }
  std::optional<Nanos> cpu_wait;
  if (!process.setting(notes::kCpuWait).empty()) cpu_wait = noted_time(process, notes::kCpuWait);
  static_cast<StepCause&>(moment) = CauseFinder(process).explain(focus, others, moment.time, moment.usual, cpu_wait);
  return moment;
}

Turns infer_turns(const Process& process) {
  const std::vector<std::uint32_t> launches = find_launches(process);
  Lanes lanes = find_lanes(process, launches);
  const InferredSteps inferred = infer_steps(process, launches, lanes);
  const Steps& steps = inferred.steps;
  Turns turns{.is_start_up = steps.warnings.count(kSetUpSteps) != 0, .of_a_model = inferred.of_a_model};
  for (const Step& step : steps.list) turns.bounds.push_back(step.begin);
  if (!steps.list.empty()) turns.bounds.push_back(steps.list.back().end);
  return turns;
}

}  // namespace unstall
