#include "analysis/report/spill_estimate.h"

#include <algorithm>
#include <cmath>

#include "analysis/fixes/costs.h"
#include "analysis/rules/memory_use.h"
#include "base/errors.h"

namespace unstall {
namespace {

/// Three training programs on an H200 lost the time of 3 to 6 crossings in each step.
constexpr Nanos kMostCrossings = 6;

/// One allocation of more than this share of the card is a pool that was sized by the card, as JAX's three quarters
/// are.
constexpr double kShareOfPool = 0.7;

bool takes_pool_at_once(const Model& model, const MemoryUse& use) {
  return use.capacity != 0 && std::ranges::any_of(model.process.allocations, [&](const Allocation& row) {
           return row.heap == Heap::device && row.device == use.device && row.kind == AllocationKind::allocated &&
                  row.address != 0 && ratio(row.bytes, use.capacity) > kShareOfPool;
         });
}

}  // namespace

Nanos SpillEstimate::least(Nanos step) const { return std::max(step, crossing); }
Nanos SpillEstimate::most(Nanos step) const { return step + kMostCrossings * crossing; }

Nanos SpillEstimate::middle(Nanos step) const {
  return std::llround(std::sqrt(static_cast<double>(least(step)) * static_cast<double>(most(step))));
}

SpillEstimate estimate_spilling(const Model& model, Bytes budget) {
  const std::vector<MemoryUse> devices = measure_memory(model);
  const auto fullest = std::ranges::max_element(devices, {}, &MemoryUse::peak);
  if (fullest == devices.end() || fullest->peak == 0) {
    throw UsageError(
        "--vram needs the program's allocations, and this trace has none. Use `unstall record` from the program's "
        "start, or torch.profiler with profile_memory=True");
  }
  if (takes_pool_at_once(model, *fullest)) {
    throw UsageError(
        "the program takes most of the card in one allocation, so the trace does not show how much it needs. With JAX, "
        "record again with XLA_PYTHON_CLIENT_PREALLOCATE=false");
  }
  SpillEstimate estimate{
      .budget = budget, .peak = fullest->peak, .link_gb_s = pinned_rate(model, Direction::to_device)};
  estimate.crossing = std::llround(static_cast<double>(estimate.excess()) / estimate.link_gb_s);
  return estimate;
}

}  // namespace unstall
