#include "analysis/graph/pacing.h"

#include <algorithm>

#include "analysis/classify/ranges.h"
#include "base/statistics.h"

namespace unstall {
namespace {

// Fewer steps show no rhythm.
constexpr std::size_t kFewestSteps = 4;
// The recorder's timer samples a thread about once in this time.
constexpr Nanos kSamplingTick = kMillisecond;
// A pause under a twentieth of the period, or under a few timer slacks, is the loop's own bookkeeping.
constexpr Nanos kShortestPacingWait = 200 * kMicrosecond;
constexpr Nanos kPeriodsPerShortestWait = 20;
// Linux wakes a sleeper up to 50 µs late by default; Python's sleep and a busy machine add to that.
constexpr Nanos kUsualOvershoot = 100 * kMicrosecond;
constexpr Nanos kLongOvershoot = 300 * kMicrosecond;
// Two reads of the clock around a pause differ by this much by chance.
constexpr Nanos kTimingNoise = 10 * kMicrosecond;

struct Pause {
  Nanos begin = 0;
  Nanos length = 0;
  PathId path = kRootPath;
  bool is_blurred = false;  // a timer has placed one of its ends
};

/// Each step's longest stretch of host time in one range; only among those in `only`, if that is given.
std::vector<Pause> longest_pauses(const GraphDraft& draft, const PathTree& paths, std::optional<PathId> only) {
  const Graph& graph = draft.graph;
  std::vector<Pause> pauses;
  for (const auto& step : graph.steps) {
    Pause longest{draft.ends[step.end] + draft.origin};
    for (NodeId id = step.begin + 1; id <= step.end; ++id) {
      if (graph.nodes[id].track != 0) continue;
      const Nanos lead = graph.nodes[id].lead;
      const Nanos gap_begin = draft.start_of(id) - lead + draft.origin;
      Nanos begin = gap_begin;
      for (const Slice& slice : graph.slices_of(id)) {
        if (slice.time > longest.length && slice.path == only.value_or(slice.path)) {
          // A timer places the ends of a pause only to within its tick; the calls around it are exact.
          const bool sampled = !paths.nearest_source(slice.path).empty();
          longest = sampled && lead - slice.time < kSamplingTick ? Pause{gap_begin, lead, slice.path}
                                                                 : Pause{begin, slice.time, slice.path, sampled};
        }
        begin += slice.time;
      }
    }
    pauses.push_back(longest);
  }
  return pauses;
}

PathId most_common_path(const std::vector<Pause>& pauses) {
  std::map<PathId, std::size_t> counts;
  for (const Pause& pause : pauses) ++counts[pause.path];
  return largest_entry(counts).first;
}

/// The turns of a loop, from the start of one pause to the start of the next. `waits[i]` follows `works[i]`.
struct Rhythm {
  std::vector<Nanos> works;
  std::vector<Nanos> waits;
  std::vector<Nanos> periods;
  Nanos period = 0;  // the median
  Nanos blur = 0;    // by which work can be taken for waiting, so that the one seems to make up for the other
};

Rhythm rhythm_of(const std::vector<Pause>& pauses) {
  Rhythm rhythm;
  for (std::size_t i = 1; i < pauses.size(); ++i) {
    rhythm.works.push_back(pauses[i].begin - pauses[i - 1].begin - pauses[i - 1].length);
    rhythm.waits.push_back(pauses[i].length);
    rhythm.periods.push_back(rhythm.works.back() + rhythm.waits.back());
  }
  rhythm.period = median(rhythm.periods);
  if (std::ranges::count_if(pauses, &Pause::is_blurred) > std::ssize(pauses) / 4) rhythm.blur = kSamplingTick;
  return rhythm;
}

/// A loop that sleeps for the rest of each frame runs a little late, by the sleep's `overshoot`.
std::optional<Nanos> common_frame_period(Nanos period, Nanos overshoot) {
  constexpr Nanos kPartsOfTolerance = 800;  // admits television's rates, such as 59.94 Hz, which are 1/1001 low
  for (const int hertz : {10, 15, 20, 24, 25, 30, 50, 60, 72, 90, 100, 120, 144, 240}) {
    const Nanos nominal = kSecond / hertz;
    const Nanos tolerance = nominal / kPartsOfTolerance;
    if (period >= nominal - tolerance && period <= nominal + tolerance + overshoot) return nominal;
  }
  return std::nullopt;
}

/// The period varies by under 2%, as it does when a sleep ends each turn.
bool is_steady(const Rhythm& rhythm) { return spread(rhythm.periods) < rhythm.period / 50; }

/// The period varies by under 0.5%, as it does when a deadline or a display ends each turn.
bool is_clockwork(const Rhythm& rhythm) { return spread(rhythm.periods) < rhythm.period / 200; }

/// A pacer makes up for slow work with a shorter wait. This loop's waits make up for less than half.
bool ignores_the_work(const Rhythm& rhythm) {
  constexpr Nanos kJittersOfAnOutlier = 4;  // about 2.7 standard deviations
  const Nanos usual_work = median(rhythm.works);
  const Nanos usual_wait = median(rhythm.waits);
  const Nanos jitter = spread(rhythm.waits);
  int votes = 0;
  for (std::size_t i = 0; i < rhythm.works.size(); ++i) {
    const Nanos extra = rhythm.works[i] - usual_work;
    if (extra <= kJittersOfAnOutlier * jitter + kTimingNoise) continue;
    const bool made_up_half = 2 * (usual_wait - rhythm.waits[i]) >= std::min(extra, usual_wait);
    votes += made_up_half ? -1 : 1;
  }
  const bool waits_vary_too_little = 2 * jitter < spread(rhythm.works);
  return votes > 0 || waits_vary_too_little;
}

/// Whether the waits after the slowest quarter of the work make up for two thirds of its extra time. A turn without
/// the wait shows nothing, since it may have paused in another place.
bool follows_the_work(const Rhythm& rhythm) {
  constexpr double kSlowFrom = 0.75;
  const Nanos slow = quantile(rhythm.works, kSlowFrom);
  std::vector<Nanos> slow_works;
  std::vector<Nanos> their_waits;
  for (std::size_t i = 0; i < rhythm.works.size(); ++i) {
    if (rhythm.works[i] <= slow || rhythm.waits[i] == 0) continue;
    slow_works.push_back(rhythm.works[i]);
    their_waits.push_back(rhythm.waits[i]);
  }
  const Nanos extra = median(slow_works) - median(rhythm.works);
  const Nanos made_up = median(rhythm.waits) - median(their_waits);
  return slow_works.size() >= kFewestSteps && extra > kTimingNoise + rhythm.blur && 3 * made_up > 2 * extra;
}

/// The wait shrinks when the work grows, so that the period varies a third as much as the work does, or less.
bool absorbs_the_work(const Rhythm& rhythm) {
  constexpr std::size_t kFewestTurns = 15;  // with fewer, two spreads are threefold apart by chance too often
  const Nanos unevenness = spread(rhythm.works);
  return rhythm.works.size() >= kFewestTurns && unevenness > 2 * kTimingNoise + rhythm.blur / 2 &&
         3 * spread(rhythm.periods) < unevenness;
}

/// Waits of over twice the work, whose spread is over a third of their median. That of random arrivals is 0.7.
bool is_sporadic(const Rhythm& rhythm) {
  constexpr std::size_t kFewestTurns = 7;
  const Nanos wait = median(rhythm.waits);
  return rhythm.waits.size() >= kFewestTurns && wait > 2 * median(rhythm.works) && 3 * spread(rhythm.waits) > wait;
}

/// The waits vary by under a twentieth, and not with the work: the host does the same thing each time.
bool is_fixed_gap(const Rhythm& rhythm) {
  return spread(rhythm.waits) < median(rhythm.waits) / 20 && ignores_the_work(rhythm);
}

bool keeps_a_common_rate(const Rhythm& rhythm) {
  if (is_clockwork(rhythm) && common_frame_period(rhythm.period, kUsualOvershoot) && !ignores_the_work(rhythm))
    return true;
  return is_steady(rhythm) && common_frame_period(rhythm.period, kLongOvershoot) && follows_the_work(rhythm);
}

/// A loop may aim a little under its budget, and its sleeps overshoot.
bool keeps_the_budget(const Rhythm& rhythm, Nanos frame) {
  constexpr double kEarliest = 0.9;
  constexpr double kLatest = 1.05;
  return ratio(rhythm.period, frame) > kEarliest && ratio(rhythm.period, frame) < kLatest;
}

/// What the place of the pauses is called: the innermost of the user's ranges or functions, and all below it. Those
/// above it hold the work too.
struct PlaceName {
  Awaited awaited = Awaited::nothing;
  bool sleeps = false;
};

PlaceName name_of(const PathTree& paths, PathId place) {
  PlaceName name;
  for (; place != kRootPath && paths[place].kind != PathKind::step; place = paths[place].parent) {
    const PathKind kind = paths[place].kind;
    if (kind == PathKind::line) continue;
    name.awaited = std::max(name.awaited, awaited_in(paths.name(place)));
    name.sleeps = name.sleeps || sounds_like_sleeping(paths.name(place));
    if (kind == PathKind::scope || kind == PathKind::function) break;
  }
  return name;
}

/// Timing decides. A name counts only where the timing would be the same for a stall and for a wait.
std::optional<Pacing> judge(const Rhythm& rhythm, const PathTree& paths, PathId wait, std::optional<Nanos> frame) {
  const Nanos period = rhythm.period;
  if (median(rhythm.waits) < std::max(period / kPeriodsPerShortestWait, kShortestPacingWait)) return std::nullopt;
  const PlaceName name = name_of(paths, wait);
  const Pacing by_frames{false, frame.value_or(common_frame_period(period, kLongOvershoot).value_or(period)), wait};
  const Pacing by_requests{true, period, wait};
  if (frame) {
    const bool paced = name.awaited != Awaited::nothing || keeps_the_budget(rhythm, *frame);
    return paced ? std::optional(by_frames) : std::nullopt;
  }
  const bool makes_up = is_steady(rhythm) && absorbs_the_work(rhythm);
  // A loader that cannot keep up sets a steady pace too. Only a camera or a video sets a frame rate.
  if (name.awaited == Awaited::nothing && sounds_like_loading(paths.full_text(wait)))
    return makes_up && keeps_a_common_rate(rhythm) ? std::optional(by_frames) : std::nullopt;
  if (makes_up || (follows_the_work(rhythm) && keeps_a_common_rate(rhythm))) return by_frames;
  if (name.awaited == Awaited::request) return by_requests;
  if (name.awaited == Awaited::frame) {
    if (is_steady(rhythm) && !ignores_the_work(rhythm)) return by_frames;
    return is_fixed_gap(rhythm) ? std::nullopt : std::optional(by_requests);
  }
  // A familiar rate can be chance, so it does not outweigh a range whose name says that work is done there.
  if (paths.is_in_scope(wait) && !name.sleeps) return std::nullopt;
  if (keeps_a_common_rate(rhythm)) return by_frames;
  return is_sporadic(rhythm) ? std::optional(by_requests) : std::nullopt;
}

/// Whether the pauses lie nearer to the ends of their steps than to the starts.
bool come_last(const std::vector<Pause>& pauses, const std::vector<Step>& steps) {
  std::vector<Nanos> leanings;
  leanings.reserve(pauses.size());
  for (std::size_t i = 0; i < pauses.size(); ++i)
    leanings.push_back((pauses[i].begin - steps[i].begin) - (steps[i].end - pauses[i].begin - pauses[i].length));
  return median(leanings) > 0;
}

/// The stretches from the end of one pause to the start of the next.
std::vector<Step> between_pauses(std::vector<Pause> pauses, const std::vector<Step>& steps, Nanos period) {
  const bool waits_last = come_last(pauses, steps);
  std::vector<Nanos> lengths;
  lengths.reserve(pauses.size());
  for (const Pause& pause : pauses) lengths.push_back(pause.length);
  // A late frame has no wait, or under a tenth of the usual one, but is cut at the same place.
  const Nanos shortest = std::min(median(lengths) / 10, kShortestPacingWait);
  for (std::size_t i = 0; i < pauses.size(); ++i) {
    if (pauses[i].length < shortest) pauses[i] = {waits_last ? steps[i].end : steps[i].begin};
  }
  std::vector<Step> redrawn;
  const auto add = [&](Nanos begin, Nanos end) {
    begin = redrawn.empty() ? begin : std::max(begin, redrawn.back().end);
    if (end > begin) redrawn.push_back({begin, end});
  };
  if (waits_last) add(steps.front().begin, pauses.front().begin);
  for (std::size_t i = 1; i < pauses.size(); ++i) {
    const bool adjacent = kPeriodsPerShortestWait * (steps[i].begin - steps[i - 1].end) <= period;
    if (adjacent) add(pauses[i - 1].begin + pauses[i - 1].length, pauses[i].begin);
  }
  if (!waits_last) add(pauses.back().begin + pauses.back().length, steps.back().end);
  return redrawn;
}

}  // namespace

std::optional<Pacing> cut_out_pacing(const GraphDraft& draft, const PathTree& paths, std::optional<Nanos> frame,
                                     Steps& steps) {
  if (steps.list.size() < kFewestSteps || steps.source == StepSource::whole || frame == 0) return std::nullopt;
  const PathId wait = most_common_path(longest_pauses(draft, paths, std::nullopt));
  const std::vector<Pause> pauses = longest_pauses(draft, paths, wait);
  const std::optional<Pacing> pacing = judge(rhythm_of(pauses), paths, wait, frame);
  if (!pacing) return std::nullopt;
  std::vector<Step> redrawn = between_pauses(pauses, steps.list, pacing->period);
  if (redrawn.empty()) return std::nullopt;
  steps.list = std::move(redrawn);
  return pacing;
}

}  // namespace unstall
