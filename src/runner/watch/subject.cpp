#include "runner/watch/subject.h"

#include <algorithm>

#include "runner/process_tree.h"
#include "runner/watch/excerpt.h"
#include "trace/notes.h"

namespace unstall::watch {
namespace {

constexpr Nanos kLongestCallInFlight = 2 * kMillisecond;  // between its mark and its own event
constexpr Nanos kShortestMarkedStep = kMillisecond;
constexpr Nanos kLeastSilence = kMillisecond;
constexpr Nanos kReadingLag = 60 * kMillisecond;
constexpr Nanos kWaitForLaterSteps = 200 * kMillisecond;
constexpr Nanos kWaitForAYoungLoop = 2 * kSecond;
constexpr std::uint64_t kStepsOfAYoungLoop = 256;
constexpr std::uint64_t kFewestStepsOfALoop = 16;
constexpr std::size_t kStepsBefore = 16;
constexpr std::size_t kStepsAfter = 2;
constexpr Nanos kTimeWithoutSteps = 5 * kSecond;
constexpr double kNearTheWatchdog = 0.5;
constexpr std::size_t kMostAllocations = 200'000;
constexpr std::uint16_t kNoMemoryLeft = 2;  // CUDA's number

}  // namespace

Subject::Subject(Listener::Arrival arrival, const StepFinder& finder, const Limits& limits, bool wants_stacks)
    : pid_(arrival.pid),
      reader_(std::move(arrival.reader)),
      limits_(limits),
      tracker_(history_, reader_->names(), finder, limits),
      cpu_waits_(pid_) {
  reader_->ring().wants_stacks = wants_stacks;
  if (const std::optional<ProcessState> state = state_of_process(pid_)) stack_start_ = state->stack_start;
}

bool Subject::is_gone() {
  const std::optional<ProcessState> state = state_of_process(pid_);
  if (!state || state->has_ended) return true;
  return replaced_ = state->stack_start != stack_start_ && state->stack_start != "0";
}

std::optional<std::string> Subject::crash() const {
  if (replaced_ || failed_for_good_) return std::nullopt;
  if (last_refusal_ != 0 && last_call_ - last_refusal_ < kSecond) return "it ended after running out of VRAM";
  return reader_->ring().said_goodbye ? std::nullopt : std::optional("it crashed or was killed");
}

void Subject::count_memory(const Event& call) {
  if (call.result == kNoMemoryLeft) last_refusal_ = call.end;
  if (call.result != 0 || call.stream == 0 || (call.flags & kHostMemory) != 0) return;
  if (const auto known = allocations_.find(call.stream); known != allocations_.end()) {
    log_.vram -= known->second;
    allocations_.erase(known);
  }
  if (call.value == 0 || allocations_.size() == kMostAllocations) return;
  last_refusal_ = 0;
  allocations_[call.stream] = call.value;
  log_.peak_vram = std::max(log_.peak_vram, log_.vram += call.value);
}

std::vector<Incident> Subject::poll(Nanos now, bool last) {
  std::vector<Incident> incidents;
  const Ring& ring = reader_->ring();
  const Nanos told_until = ring.gpu_told_until;
  // A second reading passes an event that a killed thread left unfinished.
  for (int reading = 0; reading < (last ? 2 : 1); ++reading) {
    if (const std::uint64_t lost = reader_->read(events_); lost != 0) {
      log_.lost_calls += lost;
      history_.settle(INT64_MAX);
      history_.note_loss();
    }
    for (const Event& event : events_) {
      history_.add(event);
      if (event.kind != EventKind::call) continue;
      last_call_ = std::max(last_call_, event.end);
      if (is_launch(event)) {
        ++log_.launches;
        cpu_waits_.note_launch(event.thread, event.end);
      }
      if (event.call >= CallKind::allocate && event.call <= CallKind::pool) count_memory(event);
      if ((event.flags & kFatal) == 0 || std::exchange(failed_for_good_, true)) continue;
      incidents.push_back({"crash", std::string(reader_->names().text(event.name)) + " failed with error " +
                                        std::to_string(event.result)});
    }
  }
  if (ring.wants_stacks) cpu_waits_.read(read_clock());
  history_.settle(last ? INT64_MAX : std::clamp<Nanos>(told_until, 0, now) - kLongestCallInFlight);
  tracker_.advance(last);
  take_late_steps(now, last, incidents);
  guide_the_process(now);
  const Nanos busy_since = ring.gpu_busy_since;
  if (!last && busy_since > reported_hang_ && told_until > 0 &&
      now - busy_since > scaled(limits_.watchdog, kNearTheWatchdog) && !ring.said_goodbye) {
    reported_hang_ = busy_since;
    incidents.push_back({"watchdog"});
  }
  return incidents;
}

void Subject::take_late_steps(Nanos now, bool last, std::vector<Incident>& incidents) {
  StepTracker::Loop* loop = tracker_.current();
  for (; loop != nullptr && !loop->late.empty(); loop->late.pop_front()) {
    const LateStep& late = loop->late.front();
    const std::uint64_t count = loop->judge.count();
    const Nanos age = now - late.step.host_end;
    const bool ready = count < kStepsOfAYoungLoop ? age > kWaitForAYoungLoop
                                                  : age > kWaitForLaterSteps || count >= late.number + kStepsAfter;
    if (!last && !(ready && loop->is_sure() && count >= kFewestStepsOfALoop)) return;
    // One that nearly set off the watchdog has its trace.
    const bool reported =
        reported_hang_ >= late.step.host_start && reported_hang_ <= late.step.host_end + late.step.time;
    if (reported) count_slow_step("gpu");
    if (!reported && loop->sightings > 0) incidents.push_back({late.lateness.by_frame ? "frame" : "slow", "", late});
  }
}

void Subject::guide_the_process(Nanos now) {
  const StepTracker::Loop* loop = tracker_.current();
  if (loop == nullptr || loop->judge.count() == 0) return;
  const CutStep& usual = loop->judge.usual();
  Ring& ring = reader_->ring();
  ring.usual_step = usual.time;
  ring.step_start = usual.time >= kShortestMarkedStep ? loop->cutter.anchor().first_launch : 0;
  ring.usual_silence = std::max(kLeastSilence, usual.silence + usual.silence / 4);
  const Nanos age = now - loop->judge.latest().back().step.host_end;
  if (age > 2 * usual.time + kReadingLag && age < 16 * (usual.time + kReadingLag)) ring.late_until = now + kReadingLag;
}

std::vector<CutStep> Subject::steps_around(const Incident& incident) {
  std::vector<CutStep> steps;
  const StepTracker::Loop* loop = tracker_.current();
  if (loop == nullptr || history_.begin() == history_.end()) return steps;
  const auto& latest = loop->judge.latest();
  const std::size_t later = incident.step ? loop->judge.count() - incident.step->number : 0;
  if (later >= latest.size()) return steps;
  const std::size_t focus = latest.size() - 1 - later;
  for (std::size_t i = focus - std::min(focus, kStepsBefore); i <= focus + std::min(later, kStepsAfter); ++i) {
    if (latest[i].step.host_start >= history_[history_.begin()].event.start) steps.push_back(latest[i].step);
  }
  return steps;
}

std::vector<Event> Subject::open_calls(Nanos now) const {
  std::vector<Event> calls;
  for (const Ring::Thread& thread : reader_->ring().threads) {
    const Event call{.start = thread.since, .end = now, .thread = thread.id, .name = thread.name, .call = thread.call};
    if (call.thread != 0 && call.name != 0 && call.start > 0 && call.start < now && call.call <= CallKind::own)
      calls.push_back(call);
  }
  return calls;
}

Process Subject::trace_of(const Incident& incident, Nanos now, Symbolizer* symbolizer) {
  const std::vector<CutStep> steps = steps_around(incident);
  CutStep focus = incident.step ? incident.step->step : CutStep{.host_end = now};
  if (!incident.step) {
    focus.host_start = steps.empty() ? std::min(last_call_, now) - kTimeWithoutSteps : steps.back().host_end;
    focus.time = now - focus.host_start;
  }
  const Nanos from = steps.empty() ? focus.host_start : steps.front().host_start;
  Process process;
  if (incident.step) {
    process = with_blocks(history_, reader_->names(), from, steps.empty() ? focus.host_end : steps.back().host_end, {},
                          symbolizer);
  } else {
    History whole = history_;
    whole.settle_all(now, std::clamp<Nanos>(reader_->ring().gpu_busy_since, 0, now));
    process = with_blocks(whole, reader_->names(), from, now, open_calls(now), symbolizer);
  }
  const auto launch = std::ranges::find_if(process.calls, [](const Call& call) { return call.kernel != 0; });
  for (const CutStep& step : launch == process.calls.end() ? std::vector<CutStep>() : steps)
    process.ranges.push_back(
        {step.host_start, step.host_end, process.strings.intern(notes::kStepRange), launch->thread});

  const StepTracker::Loop* loop = tracker_.current();
  const auto note = [&](std::string_view key, const std::string& value) { process.settings[std::string(key)] = value; };
  note(notes::kTrigger, incident.trigger);
  note(notes::kDetail, incident.detail);
  note(notes::kFocusStart, std::to_string(focus.host_start));
  note(notes::kFocusEnd, std::to_string(focus.host_end));
  note(notes::kFocusTime, std::to_string(focus.time));
  if (loop != nullptr) {
    note(notes::kUsualStep, std::to_string(incident.step ? incident.step->lateness.usual : loop->judge.usual().time));
    note(notes::kStepNumber, std::to_string(incident.step ? incident.step->number : loop->judge.count() + 1));
  }
  if (loop != nullptr && incident.step) {
    if (const auto wait = cpu_waits_.excess_in(focus, loop->judge.latest(), incident.step->lateness.usual))
      note(notes::kCpuWait, std::to_string(*wait));
  }
  return process;
}

StepLog Subject::log() const {
  StepLog log = log_;
  log.pid = static_cast<std::uint32_t>(pid_);
  log.program = reader_->names().property("program");
  if (const std::string rank = reader_->names().property("rank"); !rank.empty())
    log.rank = static_cast<int>(std::strtol(rank.c_str(), nullptr, 10));
  const StepTracker::Loop* loop = tracker_.main_loop();
  if (loop == nullptr || loop->sightings == 0) return log;
  log.sure = loop->is_sure();
  log.first_step = loop->judge.first_start();
  log.count = loop->judge.count();
  log.total = loop->judge.total();
  for (const StepJudge::Known& known : loop->judge.latest()) log.times.push_back(known.step.time);
  return log;
}

}  // namespace unstall::watch
