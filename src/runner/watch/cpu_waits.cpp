#include "runner/watch/cpu_waits.h"

#include <algorithm>

#include "base/statistics.h"
#include "runner/process_tree.h"

namespace unstall::watch {
namespace {

constexpr std::size_t kMostLaunchingThreads = 16;
constexpr std::size_t kMostReadings = 8192;  // over two minutes
constexpr std::size_t kReadingsForTheUsual = 64;
constexpr Nanos kLifeOfALauncher = 10 * kSecond;

}  // namespace

void CpuWaits::note_launch(std::uint32_t thread, Nanos time) {
  if (threads_.size() < kMostLaunchingThreads || threads_.contains(thread)) threads_[thread].last_launch = time;
}

void CpuWaits::read(Nanos now) {
  // Threads that work side by side wait side by side, so the longest wait counts.
  std::optional<Nanos> longest;
  for (auto each = threads_.begin(); each != threads_.end();) {
    auto& [id, thread] = *each;
    const std::optional<Nanos> waited = time_without_a_cpu(process_, static_cast<pid_t>(id));
    if (waited) longest = std::max(longest.value_or(0), *waited - thread.waited.value_or(*waited));
    thread.waited = waited;
    each = waited && now - thread.last_launch < kLifeOfALauncher ? std::next(each) : threads_.erase(each);
  }
  if (longest) add(now, *longest);
}

void CpuWaits::add(Nanos now, Nanos wait) {
  readings_.push_back({now, readings_.empty() ? 0 : readings_.back().waited + wait});
  if (readings_.size() > kMostReadings) readings_.pop_front();
}

std::optional<Nanos> CpuWaits::excess_in(const CutStep& step, const std::deque<StepJudge::Known>& others,
                                         Nanos usual) const {
  const auto inside = std::ranges::upper_bound(readings_, step.host_start, {}, &Reading::time);
  const auto after = std::ranges::lower_bound(readings_, step.host_end, {}, &Reading::time);
  if (inside == readings_.begin() || after == readings_.end()) return std::nullopt;
  const auto before = std::prev(inside);
  const auto lost_in = [&](const CutStep& each) {
    const Nanos overlap = std::min(each.host_end, after->time) - std::max(each.host_start, before->time);
    const Nanos length = each.host_end - each.host_start;
    return overlap > 0 && length > usual ? scaled(overlap, ratio(length - usual, length)) : 0;
  };
  Nanos lost_by_others = 0;
  for (const StepJudge::Known& other : others)
    lost_by_others += other.step.host_start == step.host_start ? 0 : lost_in(other.step);
  const Nanos waited = scaled(after->waited - before->waited, ratio(lost_in(step), lost_in(step) + lost_by_others));
  std::vector<Nanos> usual_waits;
  for (auto each = before; each != readings_.begin() && usual_waits.size() < kReadingsForTheUsual; --each) {
    const Reading& earlier = *std::prev(each);
    usual_waits.push_back(scaled(usual, ratio(each->waited - earlier.waited, each->time - earlier.time)));
  }
  return std::max<Nanos>(0, waited - median(usual_waits));
}

}  // namespace unstall::watch
