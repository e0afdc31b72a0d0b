#include "inject/spill/policy/kernel_costs.h"

#include <algorithm>

namespace unstall::spill {
namespace {

constexpr double kStagingMargin = 1.4;  // reading once costs about what staging does, and must not flip between them
constexpr double kVramOverLink = 200;   // above any card's ratio of bandwidths

// These are chosen, not measured.
constexpr double kOtherRegime = 3;  // times this much longer or shorter are of another problem
constexpr double kJitter = 1.25;    // two times of one problem can differ by this much
constexpr std::uint32_t kLongestCheckPeriod = 4096;
constexpr Nanos kTimerNoise = 50 * kMicrosecond;
constexpr Bytes kWorthTimingResident = 8 * kMiB;
constexpr std::uint64_t kLaunchesToLearn = 12;
constexpr std::size_t kMaxKernels = 50'000;

/// One kernel and grid can serve problems of very different sizes.
bool is_other_regime(double measured, double expected) {
  return std::max(measured, expected) > kOtherRegime * std::min(measured, expected) + kTimerNoise;
}

}  // namespace

double KernelCosts::Kernel::ns_per_byte(const Slot& slot) const {
  return ratio(std::max<Nanos>(slot.time - resident.value_or(0), 0), slot.outside);
}

bool KernelCosts::Kernel::is_reread(const Slot& slot, const Link& link) const {
  return ns_per_byte(slot) > kStagingMargin * link.ns_per_byte;
}

void KernelCosts::Kernel::assume_the_worst(std::uint32_t id, const Link& link) {
  if (slots.empty() || slots.contains(id)) return;
  const auto is_cheaper = [&](const auto& a, const auto& b) { return ns_per_byte(a.second) < ns_per_byte(b.second); };
  const Slot worst = std::max_element(slots.begin(), slots.end(), is_cheaper)->second;
  if (is_reread(worst, link)) slots[id] = {worst.time, worst.outside};
}

void KernelCosts::Kernel::start_over() {
  slots.clear();
  resident.reset();
  launches = 0;
  check_period = std::min(2 * check_period, kLongestCheckPeriod);
}

void KernelCosts::choose(std::uint64_t signature, std::span<SlotUse> slots, const Link& link) {
  if (kernels_.size() > kMaxKernels) kernels_.clear();
  Kernel& kernel = kernels_[signature];
  kernel.exploring = false;
  ++kernel.launches;
  SlotUse* suspect = nullptr;
  for (SlotUse& use : slots) {
    if (use.outside != 0 && kernel.launches > kLaunchesToLearn) kernel.assume_the_worst(use.slot, link);
    const auto known = kernel.slots.find(use.slot);
    if (known == kernel.slots.end()) {
      // A kernel that ends this soon cannot have read all of it.
      const double bound = kernel.resident ? kVramOverLink * ratio(*kernel.resident, use.bytes) : link.ns_per_byte;
      use.ns_per_byte = std::min(link.ns_per_byte, bound);
      kernel.exploring = kernel.exploring || use.outside != 0;
      continue;
    }
    use.is_timed = true;
    use.ns_per_byte = kernel.ns_per_byte(known->second);
    use.rereads = known->second.alone && kernel.is_reread(known->second, link);
    const double in_place = use.ns_per_byte * static_cast<double>(use.outside);
    const double staging = link.staging_time(use.outside, use.outside_chunks);
    use.stage = in_place > kStagingMargin * staging;
    if (!use.stage || known->second.alone) continue;
    known->second.staged += staging;
    if (suspect == nullptr && (kernel.launches <= kLaunchesToLearn || known->second.staged > 2 * in_place))
      suspect = &use;
  }
  if (suspect != nullptr && !kernel.exploring && !kernel.pending) {
    suspect->stage = false;
    suspect->on_trial = true;
    kernel.exploring = true;
  }
}

std::optional<Timing> KernelCosts::request_timing(std::uint64_t signature, std::span<const SlotUse> slots) {
  Kernel& kernel = kernels_[signature];
  if (kernel.pending) return std::nullopt;
  Timing timing{.signature = signature, .learns = kernel.exploring};
  Bytes bytes = 0;
  for (const SlotUse& use : slots) {
    bytes += use.bytes;
    timing.assumed += use.ns_per_byte * static_cast<double>(use.outside);
    if (use.outside != 0) timing.outside.emplace_back(use.slot, use.outside);
  }
  const bool due = !kernel.slots.empty() && kernel.until_check-- == 0;
  if (due) kernel.until_check = kernel.check_period;
  const bool lacks_resident = !kernel.resident && (bytes >= kWorthTimingResident || !kernel.slots.empty());
  const auto is_large = [](const auto& slot) { return slot.second >= kWorthTimingResident; };
  const bool slow_anyway =
      kernel.check_period == kFirstCheckPeriod && std::any_of(timing.outside.begin(), timing.outside.end(), is_large);
  kernel.pending = due || (timing.outside.empty() ? lacks_resident : kernel.exploring || slow_anyway);
  return kernel.pending ? std::optional(std::move(timing)) : std::nullopt;
}

void KernelCosts::record(const Timing& timing, std::optional<Nanos> time, const Link& link) {
  Kernel& kernel = kernels_[timing.signature];
  kernel.pending = false;
  if (!time) return;
  if (!timing.outside.empty()) return record_in_place(kernel, timing, *time, link);
  if (kernel.resident && is_other_regime(static_cast<double>(*time), static_cast<double>(*kernel.resident)))
    kernel.start_over();
  kernel.resident = time;
}

KernelCosts::Forecast KernelCosts::Kernel::forecast(const Timing& timing, const Link& link) const {
  Forecast result{.time = static_cast<double>(resident.value_or(0))};
  for (const auto& [id, outside] : timing.outside) {
    const auto slot = slots.find(id);
    const bool known = slot != slots.end();
    if (known) result.time += ns_per_byte(slot->second) * static_cast<double>(outside);
    if (!known || is_reread(slot->second, link)) ++result.suspects;
    result.all_known = result.all_known && known;
    result.all_alone = result.all_alone && known && slot->second.alone;
  }
  return result;
}

void KernelCosts::Kernel::share_out(const Timing& timing, Nanos time, std::size_t suspects, const Link& link) {
  // What the arguments with a known cost explain is no part of the others'.
  Nanos unexplained = time;
  std::size_t unknown = 0;
  for (const auto& [id, outside] : timing.outside) {
    const auto slot = slots.find(id);
    if (slot != slots.end() && slot->second.alone) {
      unexplained -= static_cast<Nanos>(ns_per_byte(slot->second) * static_cast<double>(outside));
    } else {
      ++unknown;
    }
  }
  for (const auto& [id, outside] : timing.outside) {
    const auto [entry, is_new] = slots.try_emplace(id);
    Slot& slot = entry->second;
    const Slot fresh{slot.alone ? time : std::max<Nanos>(unexplained, 0), outside, timing.outside.size() == 1};
    const bool only_suspect = suspects == 1 && (is_new || is_reread(slot, link));
    const bool alone = slot.alone || unknown == 1 || only_suspect;
    if (is_new || fresh.alone || ns_per_byte(fresh) < ns_per_byte(slot)) slot = fresh;
    slot.alone = alone;
  }
}

void KernelCosts::record_in_place(Kernel& kernel, const Timing& timing, Nanos time, const Link& link) {
  const Forecast forecast = kernel.forecast(timing, link);
  const auto measured = static_cast<double>(time);
  // Costs that were not timed alone are upper bounds, so a shorter time does not contradict them.
  const bool is_unexpected = forecast.all_known && (forecast.all_alone || measured > forecast.time) &&
                             is_other_regime(measured, forecast.time);
  // A time in VRAM is too long if the host paused during that launch. Reading in place would then look free for good.
  const bool beats_vram = static_cast<double>(kernel.resident.value_or(0)) > kJitter * measured + kTimerNoise;
  const bool contradicts = is_unexpected || beats_vram;
  if (contradicts) kernel.start_over();
  kernel.share_out(timing, time, contradicts ? timing.outside.size() : forecast.suspects, link);
}

}  // namespace unstall::spill
