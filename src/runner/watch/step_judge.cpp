#include "runner/watch/step_judge.h"

#include <ranges>

#include "base/statistics.h"
#include "protocol/step_log.h"

namespace unstall::watch {
namespace {

constexpr std::size_t kMostPeers = 128;
constexpr std::uint64_t kColdSteps = 8;
constexpr Nanos kSmallestDelay = 2 * kMillisecond;  // the scheduler of a healthy host causes shorter ones
constexpr double kSameSize = 1.25;
constexpr double kMoreLaunches = 1.5;

// A program that waits for requests idles for a good part of its steps, and for a different time in each.
constexpr std::size_t kPeersToTellWaiting = 5;
constexpr double kLeastIdleShare = 0.25;
constexpr double kLeastIdleSpread = 0.2;

// The steps of a program that waits for its next frame take the budget, give or take the timer's jitter.
constexpr double kPacedWithin = 0.1;
constexpr double kMissedFrame = 1.25;

bool is_same_size(double a, double b) { return a <= b * kSameSize && b <= a * kSameSize; }

template <class Value>
Nanos median_of(const std::vector<CutStep>& steps, Value CutStep::*part) {
  std::vector<Nanos> values;
  values.reserve(steps.size());
  for (const CutStep& step : steps) values.push_back(static_cast<Nanos>(std::min<double>(step.*part, kMaxTime)));
  return median(std::move(values));
}

bool wait_for_requests(const std::vector<CutStep>& peers) {
  std::vector<Nanos> idle;
  idle.reserve(peers.size());
  for (const CutStep& peer : peers) idle.push_back(peer.idle);
  return peers.size() >= kPeersToTellWaiting &&
         ratio(median(idle), median_of(peers, &CutStep::time)) > kLeastIdleShare &&
         ratio(spread(idle), median(idle)) > kLeastIdleSpread;
}

}  // namespace

void StepJudge::update_usual() {
  std::vector<CutStep> steps;
  for (const Known& known : latest_ | std::views::reverse | std::views::take(kMostPeers)) steps.push_back(known.step);
  usual_ = {.time = median_of(steps, &CutStep::time),
            .silence = median_of(steps, &CutStep::silence),
            .launches = static_cast<double>(median_of(steps, &CutStep::launches))};
}

std::optional<Lateness> StepJudge::lateness_of(const CutStep& step, const Limits& limits) const {
  const bool paced = std::abs(ratio(usual_.time, limits.frame) - 1) < kPacedWithin;
  const Nanos budget = paced ? scaled(limits.frame, kMissedFrame) : limits.frame;
  const auto is_slow = [&](Nanos time, Nanos usual) {
    return time > scaled(usual, limits.slow) && time - usual > kSmallestDelay;
  };
  const bool misses_frame = budget != 0 && step.time > budget;
  if (count_ < kColdSteps || !(misses_frame || is_slow(step.time, usual_.time))) return std::nullopt;

  std::vector<CutStep> peers;
  bool any_in_time = false;
  for (const Known& known : latest_ | std::views::reverse) {
    if (!is_same_size(known.step.launches, step.launches) || !is_same_size(known.step.blocks, step.blocks)) continue;
    any_in_time = any_in_time || !known.was_late;
    peers.push_back(known.step);
    if (peers.size() == kMostPeers) break;
  }
  Nanos time = step.time;
  if (wait_for_requests(peers)) {
    time -= step.idle;
    for (CutStep& peer : peers) peer.time -= peer.idle;
  }
  const double more = ratio(step.launches, usual_.launches);
  const bool has_peers = any_in_time || peers.size() > 1;
  const Nanos usual = has_peers ? median_of(peers, &CutStep::time) : usual_.time;
  const Nanos allowed = has_peers || more < kMoreLaunches ? usual : scaled(usual, more);
  if (budget != 0 && time > budget) return Lateness{true, usual};
  return is_slow(time, allowed) ? std::optional(Lateness{false, usual}) : std::nullopt;
}

std::optional<Lateness> StepJudge::judge(const CutStep& step, const Limits& limits) {
  const std::optional<Lateness> lateness = lateness_of(step, limits);
  if (count_++ == 0) first_start_ = step.host_start;
  total_ += step.time;
  latest_.push_back({step, lateness.has_value()});
  if (latest_.size() > StepLog::kMostTimes) latest_.pop_front();
  if (count_ < kMostPeers || count_ % (kMostPeers / 4) == 0) update_usual();
  return lateness;
}

}  // namespace unstall::watch
