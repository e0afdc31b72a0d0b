#include "model/costs.h"

#include <algorithm>

namespace unstall {

GraphCosts graph_costs(std::optional<Recorder> recorder, const Latencies& latencies) {
  // Tracing each node is host work, and so scales with this host's speed at an ordinary launch.
  const double launches_per_node = recorder == Recorder::unstall ? 0.2 : recorder == Recorder::kineto ? 0.15 : 0;
  return {10 * kMicrosecond, scaled(latencies.call, launches_per_node), 250};
}

RecorderCost recorder_cost(const Process& process) {
  if (process.recorder == Recorder::unstall) return {0.22, 2400};
  if (process.recorder == Recorder::nsys) return {0.31, 3800};
  const bool has_operators = std::any_of(process.ranges.begin(), process.ranges.end(),
                                         [](const Range& range) { return range.kind == RangeKind::op; });
  // Tracing operators costs more the more of them lie on the way. Tracing Python costs more still, which is not
  // counted.
  return has_operators ? RecorderCost{0.38, kSecond} : RecorderCost{0.3, 3500};
}

double pinned_rate(const Model& model, Direction direction) {
  if (direction == Direction::to_host && model.card.to_host_gb_s > 0) return model.card.to_host_gb_s;
  if (model.card.to_device_gb_s > 0) return model.card.to_device_gb_s;
  const Process& process = model.process;
  constexpr std::uint64_t kLargeCopy = 4U << 20U;
  double bytes = 0;
  double time = 0;
  for (const Work& work : process.work) {
    if (work.host_memory != Memory::pinned || work.bytes < kLargeCopy || work.direction == Direction::on_host) continue;
    bytes += static_cast<double>(work.bytes);
    time += static_cast<double>(work.end - work.start);
  }
  if (time > 0) return std::clamp(bytes / time, 0.01, 10'000.0);
  // Sixteen lanes of PCIe 5, 4 and 3.
  const std::uint32_t major = process.devices.empty() ? 0 : process.devices.front().major;
  return major >= 9 ? 48 : major == 8 ? 24 : 12;
}

}  // namespace unstall
