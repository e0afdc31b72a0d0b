#include "inject/spill/watcher.h"

#include <algorithm>

namespace unstall::spill {
namespace {

/// Half of the driver's queue of about a thousand launches, which bounds how far the host runs ahead.
constexpr std::size_t kMostLent = 512;

// Asking the driver costs about what a launch does, so with many stopwatches out it is asked only now and then.
constexpr std::size_t kFewLent = 8;
constexpr std::uint32_t kLaunchesPerPoll = 16;
constexpr std::size_t kUnfinishedPerPoll = 2;

/// An ordinary launch takes about 10 us, so a call as long as this has loaded the kernel.
constexpr Nanos kSlowCall = 200 * kMicrosecond;

}  // namespace

void Stopwatch::start(CUstream stream) {
  const driver::OwnWork own;
  started_ = cuda_->cuEventRecord(events_[0], stream) == CUDA_SUCCESS;
  call_time_ = read_clock();
}

void Stopwatch::stop(CUstream stream, bool launched) {
  call_time_ = read_clock() - call_time_;
  const driver::OwnWork own;
  const bool running = started_ && launched && cuda_->cuEventRecord(events_[1], stream) == CUDA_SUCCESS;
  state_ = running ? State::running : State::failed;
}

std::shared_ptr<Stopwatch> Watcher::lend(const Context& context, Timing timing) {
  std::vector<std::array<CUevent, 2>>& spare = spare_[context.handle];
  if (std::array<CUevent, 2> events{}; spare.empty() && lent_.size() < kMostLent) {
    if (cuda_.cuEventCreate(events.data(), 0) == CUDA_SUCCESS && cuda_.cuEventCreate(&events[1], 0) == CUDA_SUCCESS)
      spare.push_back(events);
  }
  if (spare.empty()) {
    store_.policy(context.device)->timed(timing, std::nullopt);
    return nullptr;
  }
  const auto watch = std::make_shared<Stopwatch>();
  watch->cuda_ = &cuda_;
  watch->context_ = context;
  watch->timing_ = std::move(timing);
  watch->events_ = spare.back();
  spare.pop_back();
  return lent_.emplace_back(watch);
}

/// False while the launch still runs.
bool Watcher::collect(Stopwatch& watch) {
  const Stopwatch::State state = watch.state_;
  if (state == Stopwatch::State::open) return false;
  std::optional<Nanos> time;
  if (state == Stopwatch::State::running) {
    if (cuda_.cuEventQuery(watch.events_[1]) == CUDA_ERROR_NOT_READY) return false;
    if (float ms = 0; cuda_.cuEventElapsedTime(&ms, watch.events_[0], watch.events_[1]) == CUDA_SUCCESS)
      time = scaled(kMillisecond, ms);
    // On an idle GPU the events also span the call, which is long when it loads the kernel.
    if (time && watch.call_time_ > kSlowCall && 2 * watch.call_time_ > *time) time.reset();
  }
  Policy& policy = *store_.policy(watch.context_.device);
  const double before = policy.in_place_time();
  policy.timed(watch.timing_, time);
  publish(policy, before);
  spare_[watch.context_.handle].push_back(watch.events_);
  return true;
}

/// The host runs far ahead of the GPU. A kernel whose first timing is still out is waited for, since each further
/// launch on a guess can cost twenty times what it should.
void Watcher::await_first_timing(std::uint64_t signature) {
  const auto same = std::find_if(lent_.begin(), lent_.end(), [&](const auto& watch) {
    return watch->timing_.signature == signature && watch->timing_.learns;
  });
  if (same == lent_.end() || !standstill_.is_possible()) return;
  const driver::OwnWork own;
  Stopwatch& watch = **same;
  if (wait_until(read_clock() + standstill_.patience(), [&] { return collect(watch); })) {
    lent_.erase(same);
  } else {
    watch.timing_.learns = false;
    standstill_.give_up(standstill_.patience());
  }
}

void Watcher::collect_finished() {
  if (lent_.empty() || (++launches_ % kLaunchesPerPoll != 0 && lent_.size() > kFewLent)) return;
  const driver::OwnWork own;
  for (std::size_t unfinished = 0; unfinished < kUnfinishedPerPoll && !lent_.empty(); lent_.pop_front()) {
    if (collect(*lent_.front())) continue;
    // One that never ends must not hold up the others.
    lent_.push_back(lent_.front());
    ++unfinished;
  }
}

void Watcher::publish(const Policy& policy, double in_place_before) {
  const auto added = static_cast<std::int64_t>(policy.in_place_time()) - static_cast<std::int64_t>(in_place_before);
  if (added != 0) stats_.in_place_ns += static_cast<std::uint64_t>(added);
  const LinkMeter::Turn& turn = policy.last_turn();
  if (turn.launches == 0) return;
  stats_.turn_launches.store(turn.launches, std::memory_order_relaxed);
  stats_.turn_bytes.store(static_cast<std::uint64_t>(turn.bytes), std::memory_order_relaxed);
  stats_.turn_ns.store(static_cast<std::uint64_t>(turn.time), std::memory_order_relaxed);
}

std::shared_ptr<Stopwatch> Watcher::before_launch(const Context& context, std::uint64_t signature,
                                                  std::span<const Pointer> pointers) {
  uses_ = {};
  Policy* policy = store_.policy(context.device);
  if (policy == nullptr) return nullptr;
  if (standstill_.captures().any_open()) {
    if (policy->outside() != 0) standstill_.captures().warn_if_abandoned();
    return nullptr;
  }
  launch_.signature = signature;
  store_.addresses().resolve(pointers, launch_.operands);
  std::erase_if(launch_.operands, [&](const Operand& each) { return store_[each.chunk].device != context.device; });
  if (policy->outside() == 0) {
    policy->glance(launch_);
    return nullptr;
  }
  if (!pointers.empty() && pointers.front().kernels != 0) policy->rank_for_graph(launch_);
  await_first_timing(signature);
  collect_finished();
  const double before = policy->in_place_time();
  store_.move(context.device, policy->plan(launch_));
  std::optional<Timing> timing = policy->finish(launch_);
  uses_ = policy->uses();
  publish(*policy, before);
  return timing ? lend(context, std::move(*timing)) : nullptr;
}

void Watcher::forget(CUcontext context) {
  std::erase_if(lent_, [&](const auto& watch) {
    if (watch->context_.handle != context) return false;
    store_.policy(watch->context_.device)->timed(watch->timing_, std::nullopt);
    return true;
  });
  spare_.erase(context);
}

}  // namespace unstall::spill
