#include "analysis/report/step_cause.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/report/sampled_time.h"
#include "base/statistics.h"
#include "base/units.h"
#include "trace/names.h"
#include "trace/notes.h"

namespace unstall {
namespace {

constexpr Nanos kNotableSilence = 500 * kMicrosecond;

/// Where the time of one step went. The parts on the host do not overlap.
struct StepParts {
  enum Part : std::uint8_t { kGpu, kLoading, kMemory, kCalls, kWaits, kIdle, kDisplay, kOwn, kHost, kParts };

  struct Launches {
    std::size_t count = 0;
    Nanos gpu_time = 0;
    const Call* with_stack = nullptr;  // the first
  };

  std::array<Nanos, kParts> time{};
  std::array<const Call*, kParts> longest{};
  std::array<std::size_t, kParts> count{};
  std::vector<const Call*> memory_calls;
  std::map<StringId, Launches> launches;  // by kernel
  std::vector<const Work*> work;
  std::vector<HostSilence> silences;
  Nanos between_calls = 0;  // the host's time outside the silences

  /// The call that stands for a part, and where it was made.
  struct Culprit {
    const Call* call = nullptr;
    FrameId stack = 0;
  };

  /// The longest call. Of many short allocations none, and the place where most of their time went. `watch` takes few
  /// stacks where calls come thick and fast, so one without a stack counts for the place before it.
  Culprit culprit_of(Part part) const {
    const auto length = [](const Call* call) { return call->end - call->start; };
    if (part != kMemory || 4 * length(longest[part]) >= time[part]) return {longest[part], longest[part]->stack};
    std::map<FrameId, Nanos> times;
    FrameId stack = 0;
    for (const Call* call : memory_calls) {
      if (call->stack != 0) stack = call->stack;
      times[stack] += length(call);
    }
    return {nullptr, largest_entry(times).first};
  }
};

class StepExplainer {
 public:
  StepExplainer(const CauseFinder& finder, std::optional<Nanos> cpu_wait, StepCause& found)
      : finder_(finder),
        process_(finder.process),
        is_vulkan_(notes::uses_vulkan(process_)),
        cpu_wait_(cpu_wait),
        found_(found) {}

  void explain_step(const Step& step, std::span<const Step> other_steps, Nanos delay, Nanos usual) {
    const StepParts slow = parts_in(step.begin, step.end);
    std::array<std::vector<Nanos>, StepParts::kParts> others;
    for (const Step& other : other_steps) add_other_step(parts_in(other.begin, other.end), others);
    std::array<Nanos, StepParts::kParts> more{};
    for (std::size_t part = 0; part < more.size(); ++part) more[part] = slow.time[part] - median(others[part]);
    // Calls and waits are long when the GPU is late, so it is asked first.
    auto part = static_cast<StepParts::Part>(std::ranges::max_element(more) - more.begin());
    if (2 * more[StepParts::kGpu] >= delay) part = StepParts::kGpu;
    // A block also grows when the host fills it more slowly.
    const bool is_host_slower = 3 * (slow.between_calls - median(usual_between_calls_)) >= delay;
    if (part == StepParts::kGpu && is_host_slower && has_blocks_of_usual_kernels(slow)) part = StepParts::kHost;
    const bool is_no_slower = 10 * delay < usual;
    const Nanos cpu_wait = is_no_slower ? 0 : std::min(cpu_wait_.value_or(0), delay);
    // A thread that spins in a wait for the GPU loses nothing by sharing its CPU.
    const bool awaited_gpu = part == StepParts::kGpu && 2 * more[StepParts::kWaits] >= delay;
    if (!awaited_gpu && 3 * cpu_wait >= 2 * delay) {
      found_.kind = "cpu-wait";
      found_.cause = time_text(cpu_wait) + " waiting for a CPU: the host is overloaded, or the container is throttled";
    } else if (4 * more[part] < delay || is_no_slower) {
      found_.cause = is_no_slower ? "it is no slower than the usual step"
                                  : "no one part of it took much longer than in the other steps";
    } else if (part == StepParts::kGpu) {
      blame_gpu(slow, more[part]);
    } else if (part == StepParts::kHost) {
      if (!blame_other_thread(step, more[part])) blame_host(slow, more[part]);
    } else if (part == StepParts::kOwn) {
      found_.kind = "spilling";
      found_.cause = time_text(more[part]) + " in which --vram moved memory";
    } else {
      blame_call(slow, part, more[part]);
    }
    if (found_.kind != "cpu-wait" && 4 * cpu_wait >= delay)
      found_.cause += "; it also waited " + time_text(cpu_wait) + " for a CPU";
    for (const StepParts::Part other : {StepParts::kLoading, StepParts::kMemory}) {
      if (other != part && slow.count[other] != 0 && median(others[other]) == 0)
        found_.notes.push_back(
            "Unlike the others, it also spent " + call_text(slow, other, slow.time[other]) +
            (found_.kind == "gpu" && !is_vulkan_ ? ". Such a call can be waiting for the GPU." : "."));
    }
  }

 private:
  StepParts::Part part_of(const Call& call) const {
    if (call.kind == CallKind::own) return StepParts::kOwn;
    if (is_vulkan_ && (call.kind == CallKind::device_sync || call.kind == CallKind::stream_sync))
      return StepParts::kIdle;
    if (is_vulkan_ && notes::is_display_call(process_.strings[call.name])) return StepParts::kDisplay;
    if (call.kind == CallKind::load || (call.kind == CallKind::launch && finder_.first_launches.contains(call.start)))
      return StepParts::kLoading;
    if (call.kind >= CallKind::allocate && call.kind <= CallKind::pool) return StepParts::kMemory;
    return is_sync(call.kind) ? StepParts::kWaits : StepParts::kCalls;
  }

  void add_work_of(const Call& call, StepParts& parts) const {
    Nanos time = 0;
    for (auto [work, last] = finder_.work_of.equal_range(call.correlation); work != last && call.correlation != 0;
         ++work) {
      parts.work.push_back(work->second);
      time += work->second->end - work->second->start;
    }
    if (call.kernel == 0) return;
    StepParts::Launches& launches = parts.launches[call.kernel];
    ++launches.count;
    launches.gpu_time += time;
    if (launches.with_stack == nullptr && call.stack != 0) launches.with_stack = &call;
  }

  StepParts parts_in(Nanos start, Nanos end) const {
    StepParts parts;
    Coverage gpu;
    Nanos reached = start;
    const auto is_earlier = [&](const Call& call) { return call.start < start; };
    for (auto call = std::ranges::partition_point(process_.calls, is_earlier);
         call != process_.calls.end() && call->start < end; ++call) {
      if (is_vulkan_ && !finder_.frame_threads.contains(call->thread)) continue;
      const StepParts::Part part = part_of(*call);
      const Nanos gap = std::max<Nanos>(0, call->start - reached);
      if (gap > kNotableSilence) parts.silences.push_back({reached, call->start, call->thread});
      if (gap <= kNotableSilence) parts.between_calls += gap;
      parts.time[StepParts::kHost] += gap;
      parts.time[part] += std::max<Nanos>(0, call->end - std::max(call->start, reached));
      reached = std::max(reached, call->end);
      ++parts.count[part];
      if (part == StepParts::kMemory) parts.memory_calls.push_back(&*call);
      const Call*& longest = parts.longest[part];
      if (longest == nullptr || call->end - call->start > longest->end - longest->start) longest = &*call;
      add_work_of(*call, parts);
    }
    std::ranges::sort(parts.work, {}, &Work::start);
    for (const Work* work : parts.work) gpu.add(work->start, work->end);
    parts.time[StepParts::kGpu] = gpu.total();
    return parts;
  }

  void add_other_step(const StepParts& step, std::array<std::vector<Nanos>, StepParts::kParts>& times) {
    for (std::size_t part = 0; part < times.size(); ++part) times[part].push_back(step.time[part]);
    usual_between_calls_.push_back(step.between_calls);
    for (const auto& [kernel, launches] : step.launches)
      usual_launches_[kernel] = std::max(usual_launches_[kernel], launches.count);
    for (const auto& [name, time] : times_by_name(step)) usual_work_[name] = std::max(usual_work_[name], time);
  }

  /// Passes add up. The blocks in which `watch` times CUDA are cut by chance, so only the longest counts.
  std::map<StringId, Nanos> times_by_name(const StepParts& step) const {
    std::map<StringId, Nanos> times;
    for (const Work* work : step.work) {
      Nanos& time = times[work->name];
      time = is_vulkan_ ? time + work->end - work->start : std::max(time, work->end - work->start);
    }
    return times;
  }

  /// A block of `watch` lasts from one mark to the next, and so holds any time in which the card did other things.
  bool has_blocks_of_usual_kernels(const StepParts& step) const {
    return !is_vulkan_ && notes::is_watched(process_) &&
           std::ranges::all_of(step.launches, [&](const auto& each) { return usual_launches_.contains(each.first); });
  }

  /// For time that is spread over many kernels which the other steps launch far less often, or never.
  bool blame_added_launches(const StepParts& slow, Nanos more) {
    std::size_t added = 0;
    Nanos time = 0;
    const Call* example = nullptr;  // of the new kernel that took longest, among those with a stack
    Nanos time_of_example = -1;
    for (const auto& [kernel, launches] : slow.launches) {
      const std::size_t usual = usual_launches_.contains(kernel) ? usual_launches_.at(kernel) : 0;
      if (2 * launches.count <= 3 * usual) continue;
      added += launches.count - usual;
      time += scaled(launches.gpu_time, 1 - ratio(usual, launches.count));
      if (usual == 0 && launches.with_stack != nullptr && launches.gpu_time > time_of_example)
        std::tie(example, time_of_example) = std::pair(launches.with_stack, launches.gpu_time);
    }
    if (2 * time < more) return false;
    found_.cause = fmt::format("{} more on the GPU, mostly for {} that other steps do not make", time_text(more),
                               count_text(static_cast<double>(added), "launch", "launches"));
    if (example == nullptr) return true;
    const std::string place = found_.keep(describe_stack(process_, example->stack)).place;
    found_.cause +=
        ", such as " + short_kernel_name(process_.strings[example->kernel]) + (place.empty() ? "" : "," + place);
    return true;
  }

  void blame_gpu(const StepParts& slow, Nanos more) {
    std::map<StringId, Nanos> times = times_by_name(slow);
    const auto excess = [&](const Work* work) {
      return std::pair(times[work->name] - usual_work_[work->name], work->end - work->start);
    };
    const Work& worst = **std::ranges::max_element(slow.work, {}, excess);
    found_.kind = "gpu";
    if (3 * excess(&worst).first < more) {
      if (!is_vulkan_ && blame_added_launches(slow, more)) return;
      found_.cause = time_text(more) + " more on the GPU, spread over the step: the card may be shared or throttled";
      return;
    }
    if (is_vulkan_ && worst.direction == Direction::to_device) found_.kind = "upload";
    const auto launch = std::ranges::find(process_.calls, worst.correlation, &Call::correlation);
    const StackText stack = found_.keep(describe_stack(process_, launch->stack));
    found_.kernel = work_name(process_, worst);
    found_.cause = fmt::format("{} more on the GPU, where {} took {}{}", time_text(more),
                               short_work_name(process_, worst), time_text(times[worst.name]),
                               stack.place.empty() ? "" : (is_vulkan_ ? ", submitted" : ", launched") + stack.place);
    if (has_blocks_of_usual_kernels(slow))
      found_.cause +=
          "; other steps launch the same kernels, so their data was harder, or the card was shared or paused";
  }

  /// Engines compile, allocate and record on other threads than the one that submits, which then waits for them.
  bool blame_other_thread(const Step& step, Nanos more) {
    for (const Call& call : is_vulkan_ ? process_.calls : std::span<const Call>()) {
      if (call.start >= step.end) break;
      const StepParts::Part part = part_of(call);
      // One that merely ran beside the frame would not end with the frame's wait.
      const bool was_awaited = call.end <= step.end && 2 * (call.end - std::max(call.start, step.begin)) >= more;
      if (!was_awaited || finder_.frame_threads.contains(call.thread) ||
          (part != StepParts::kLoading && part != StepParts::kMemory))
        continue;
      StepParts only;
      only.longest[part] = &call;
      only.count[part] = 1;
      blame_call(only, part, 0);
      found_.cause += ", on another thread";
      return true;
    }
    return false;
  }

  std::string_view doing(StepParts::Part part) const {
    switch (part) {
      case StepParts::kLoading: return is_vulkan_ ? "compiling a pipeline" : "loading a module or a kernel";
      case StepParts::kMemory: return "allocating or freeing memory";
      case StepParts::kWaits: return "waiting for the GPU";
      case StepParts::kIdle: return "waiting for the GPU to go idle";
      case StepParts::kDisplay: return "waiting for the display";
      default: return "in the driver";
    }
  }

  std::string call_text(const StepParts& slow, StepParts::Part part, Nanos time) const {
    const StepParts::Culprit culprit = slow.culprit_of(part);
    const std::string place = describe_stack(process_, culprit.stack).place;
    if (culprit.call == nullptr) {
      return fmt::format("{} {}, in {} short calls{}", time_text(time), doing(part), slow.count[part],
                         place.empty() ? "" : ", above all" + place);
    }
    const Call& call = *culprit.call;
    std::string what(process_.strings[call.name]);
    if (call.kernel != 0 && !is_vulkan_) {
      what = (part == StepParts::kLoading ? "the first launch of " : "the launch of ") +
             short_kernel_name(process_.strings[call.kernel]);
    }
    const auto allocation = std::ranges::find(process_.allocations, call.correlation, &Allocation::correlation);
    if (allocation != process_.allocations.end()) what += " of " + bytes_text(allocation->bytes);
    return fmt::format("{} {}, {} {}{}{}", time_text(time), doing(part),
                       slow.count[part] == 1 ? "with" : "of which " + time_text(call.end - call.start) + " went to",
                       what, place.empty() ? "" : ",", place);
  }

  void blame_call(const StepParts& slow, StepParts::Part part, Nanos more) {
    found_.kind = part == StepParts::kLoading   ? "code-load"
                  : part == StepParts::kMemory  ? "allocation"
                  : part == StepParts::kIdle    ? "wait-idle"
                  : part == StepParts::kDisplay ? "display"
                                                : "driver-call";
    found_.keep(describe_stack(process_, slow.culprit_of(part).stack));
    found_.cause = call_text(slow, part, std::max(more, slow.longest[part]->end - slow.longest[part]->start));
    // A call lasts for as long as its thread is kept waiting, whatever it does itself.
    if (part == StepParts::kCalls && !is_vulkan_ && usual_launches_.contains(slow.longest[part]->kernel))
      found_.cause += fmt::format("; other steps launch it too, so the thread may have waited for {}the driver's lock",
                                  cpu_wait_ ? "" : "a CPU or for ");
  }

  void blame_host(const StepParts& slow, Nanos more) {
    struct Place {
      Nanos time = 0;
      Nanos longest = 0;
      FrameId stack = 0;
    };
    // Only `watch` notes whether a sampled thread was on the CPU.
    const char* other_kind = notes::is_watched(process_) ? "host-busy" : "host";
    std::map<std::pair<std::string, std::string>, Place> places;  // by kind and the user's line
    for (const auto& [stack, time] : sampled_time(process_, slow.silences)) {
      const StackText text = describe_stack(process_, stack);
      const std::string_view state = process_.strings[process_.frames[stack].function];
      const char* kind = state == notes::kCollectingFrame ? "garbage-collection"
                         : text.compiles                  ? "code-load"
                         : state == notes::kOffCpuFrame   ? "host-blocked"
                                                          : other_kind;
      Place& place = places[{kind, state == notes::kCollectingFrame ? "" : text.source}];
      place = {place.time + time, std::max(place.longest, time), time > place.longest ? stack : place.stack};
    }
    found_.kind = other_kind;
    found_.cause = time_text(more) + " more on the host";
    const auto most = std::ranges::max_element(places, {}, [](const auto& place) { return place.second.time; });
    if (most == places.end() || 4 * most->second.time < more) {
      Nanos longest = 0;
      for (const HostSilence& silence : slow.silences) longest = std::max(longest, silence.end - silence.start);
      found_.cause += 4 * longest < more ? ", spread over the step: the CPU may be shared or throttled"
                                         : ", where no stack was sampled: the whole process may have been stopped";
      if (4 * longest >= more) found_.kind = "host-blocked";
      return;
    }
    found_.kind = most->first.first;
    const std::string place = found_.keep(describe_stack(process_, most->second.stack)).place;
    const std::string_view state = found_.kind == "garbage-collection" ? "in Python's garbage collection, started"
                                   : found_.kind == "code-load"        ? "compiling"
                                   : found_.kind == "host-blocked"     ? "asleep or blocked"
                                   : found_.kind == "host-busy"        ? "running"
                                                                       : "spent";
    found_.cause +=
        fmt::format(", {}{}{}", 4 * most->second.time < 3 * more ? time_text(most->second.time) + " of it " : "", state,
                    place.empty() ? " in an unknown function" : place);
  }

  const CauseFinder& finder_;
  const Process& process_;
  bool is_vulkan_;
  std::optional<Nanos> cpu_wait_;
  StepCause& found_;
  std::map<StringId, std::size_t> usual_launches_;  // the most of each kernel in one of the other steps
  std::vector<Nanos> usual_between_calls_;
  std::unordered_map<StringId, Nanos> usual_work_;  // the most that each name took in one of the other steps
};

}  // namespace

std::string short_work_name(const Process& process, const Work& work) {
  if (process.platform == Platform::vulkan) return std::string(process.strings[work.name]);
  const std::string name = work_name(process, work);
  return work.kind == WorkKind::kernel ? short_kernel_name(name) : name;
}

CauseFinder::CauseFinder(const Process& of) : process(of) {
  for (const Work& work : process.work) work_of.emplace(work.correlation, &work);
  for (const Overhead& overhead : process.overheads) first_launches.insert(overhead.start);
  if (!notes::uses_vulkan(process)) return;
  for (const Call& call : process.calls) {
    if (submits_work(call.kind) || notes::is_display_call(process.strings[call.name]))
      frame_threads.insert(call.thread);
  }
}

StepCause CauseFinder::explain(const Step& slow, std::span<const Step> others, Nanos time, Nanos usual,
                               std::optional<Nanos> cpu_wait) const {
  StepCause found;
  StepExplainer(*this, cpu_wait, found).explain_step(slow, others, std::max<Nanos>(time - usual, 1), usual);
  return found;
}

}  // namespace unstall
