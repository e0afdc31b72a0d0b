#include "runner/watch/step_cutter.h"

#include <algorithm>
#include <unordered_map>

#include "base/hash.h"
#include "base/statistics.h"

namespace unstall::watch {
namespace {

constexpr std::size_t kStepsForAnAnchor = 64;
constexpr double kLeastRegular = 0.7;       // the share of the steps that must have the anchor equally often
constexpr std::size_t kMostStartMarks = 4;  // in a step

/// 0 for a call that neither submits nor waits. Sizes are left out, since they change with a batch or a sequence.
std::uint64_t token_of(const Event& call) {
  if (!submits_work(call.call) && !is_sync(call.call) && (call.flags & kEndsFrame) == 0) return 0;
  return mix(std::uint64_t{call.name} << 32U | call.kernel, call.flags & (kToHost | kToDevice)) | 1U;
}

struct PairUse {
  std::vector<Nanos> times;  // in each step that has it
  std::vector<Nanos> offsets;
  std::size_t last_step = SIZE_MAX;
  std::uint64_t second = 0;
};

std::uint64_t pair_of(std::uint64_t first, std::uint64_t second) { return mix(first * 3, second); }

std::uint64_t pair_at_first_launch(const History& history, std::uint64_t start, std::uint64_t end) {
  StringId before = 0;
  for (std::uint64_t i = start; i-- > history.begin() && before == 0;) before = history[i].event.kernel;
  std::uint64_t first = 0;
  std::size_t count = 0;
  for (std::uint64_t i = start; i < end; ++i) {
    if (!is_launch(history[i].event)) continue;
    const std::uint64_t pair = launch_pair(std::exchange(before, history[i].event.kernel), history[i].event.kernel);
    if (first == 0) first = pair;
    if (pair == first) ++count;
  }
  return count <= kMostStartMarks ? first : 0;
}

}  // namespace

std::optional<Anchor> find_anchor(const History& history, std::span<const std::uint64_t> starts) {
  starts = starts.last(std::min(starts.size(), kStepsForAnAnchor));
  if (starts.size() < 3) return std::nullopt;
  const std::size_t steps = starts.size() - 1;
  std::unordered_map<std::uint64_t, PairUse> uses;
  std::unordered_map<std::uint64_t, std::size_t> token_counts;
  Nanos fewest_calls = INT64_MAX;
  std::uint64_t before = 0;
  for (std::uint64_t i = starts.front(); i-- > history.begin() && before == 0;) before = token_of(history[i].event);
  for (std::size_t step = 0; step < steps; ++step) {
    Nanos offset = 0;
    for (std::uint64_t i = starts[step]; i < starts[step + 1]; ++i) {
      const std::uint64_t token = token_of(history[i].event);
      if (token == 0) continue;
      ++token_counts[token];
      PairUse& use = uses[pair_of(std::exchange(before, token), token)];
      use.second = token;
      if (std::exchange(use.last_step, step) != step) {
        use.times.push_back(0);
        use.offsets.push_back(offset);
      }
      ++use.times.back();
      ++offset;
    }
    fewest_calls = std::min(fewest_calls, offset);
  }
  std::optional<Anchor> best;
  std::tuple<Nanos, std::ptrdiff_t, Nanos> best_rank;
  for (const auto& [pair, use] : uses) {
    const Nanos times = quantile(use.times, 0.5);
    const std::ptrdiff_t regular = std::ranges::count(use.times, times);
    if (ratio(regular + 1, steps + 1) < kLeastRegular) continue;
    const Nanos offset = quantile(use.offsets, 0.5);
    const std::tuple rank(times, -regular, offset);
    if (best && rank >= best_rank) continue;
    best_rank = rank;
    best = Anchor{pair, static_cast<std::uint32_t>(times), static_cast<std::uint32_t>(offset)};
    if (times == 1 && token_counts[use.second] <= steps) best->second = use.second;
  }
  if (!best) return std::nullopt;
  best->first_launch = pair_at_first_launch(history, starts[steps - 1], starts[steps]);
  best->fewest_calls = static_cast<std::uint64_t>(fewest_calls);
  return best;
}

/// The second call stands for the pair only once in a row, or another loop that has it would pass for this one.
bool StepCutter::is_anchor(const Event& call, std::uint64_t token) {
  if (anchor_.pair == 0) return (call.flags & kEndsFrame) != 0;
  if (pair_of(std::exchange(last_token_, token), token) == anchor_.pair) {
    calls_since_pair_ = 0;
    return true;
  }
  if (!calls_since_pair_ || ++*calls_since_pair_ < anchor_.fewest_calls || token != anchor_.second) return false;
  calls_since_pair_.reset();
  return true;
}

std::optional<CutStep> StepCutter::cut(std::size_t kept) {
  for (; recent_.size() > kept; recent_.pop_front()) {
    last_counted_ = recent_.front();
    so_far_.silence = std::max(so_far_.silence, last_counted_.silence);
    so_far_.idle = std::max(so_far_.idle, last_counted_.idle);
    so_far_.launches += last_counted_.is_launch ? 1 : 0;
    so_far_.blocks += last_counted_.blocks;
  }
  if (!start_ || last_counted_.host <= start_->host) return std::nullopt;
  so_far_.host_start = start_->host;
  so_far_.host_end = last_counted_.host;
  so_far_.time = last_counted_.reached - start_->reached;
  return so_far_;
}

std::optional<CutStep> StepCutter::rest() { return cut(0); }

std::optional<CutStep> StepCutter::next(const History& history) {
  if (next_ < history.begin()) start_.reset();
  for (next_ = std::max(next_, history.begin()); next_ < history.timed_end();) {
    const Entry& entry = history[next_++];
    const Event& call = entry.event;
    if (entry.follows_loss) start_.reset();
    if (now_.host != 0) {
      now_.silence = std::max(now_.silence, call.start - now_.host);
      now_.idle = std::max(now_.idle, call.start - now_.reached);
    }
    now_.host = std::max(now_.host, call.end);
    now_.reached = std::max({now_.reached, now_.host, entry.done});
    const std::uint64_t token = token_of(call);
    if (token == 0) continue;
    now_.is_launch = is_launch(call);
    now_.blocks = call.call == CallKind::launch ? Shape{.grid = grid_of(call.value)}.blocks() : 0;
    recent_.push_back(now_);
    now_.silence = now_.idle = 0;
    const std::optional<CutStep> step = cut(anchor_.pair == 0 ? 0 : anchor_.offset + 1);
    if (!is_anchor(call, token) || seen_++ % anchor_.times != 0) continue;
    last_cut_ = next_;
    so_far_ = {};
    if (last_counted_.host != 0) start_ = last_counted_;
    if (step) return step;
  }
  return std::nullopt;
}

}  // namespace unstall::watch
