#include "findings/vram_pressure.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/units.h"

namespace unstall {
namespace {

constexpr std::size_t kPoints = 200;
constexpr std::size_t kHoldersListed = 5;
constexpr double kNearlyFull = 0.9;
constexpr std::uint16_t kOutOfMemory = 2;  // in the runtime and the driver alike

using Rows = std::vector<const Allocation*>;

/// What is allocated after some rows.
class LiveSet {
 public:
  void apply(const Allocation& row) {
    if (row.kind == AllocationKind::failed) return;
    std::uint64_t released = row.kind == AllocationKind::freed ? row.bytes : 0;
    if (const auto old = live_.extract(row.address)) released = old.mapped()->bytes;
    bytes_ -= std::min(bytes_, released);
    if (row.kind != AllocationKind::allocated) return;
    live_[row.address] = &row;
    bytes_ += row.bytes;
  }
  std::uint64_t bytes() const { return bytes_; }
  const std::unordered_map<std::uint64_t, const Allocation*>& rows() const { return live_; }

 private:
  std::unordered_map<std::uint64_t, const Allocation*> live_;
  std::uint64_t bytes_ = 0;
};

/// Each allocation belongs to the place of the first call that ends at or after it.
std::vector<MemoryUse::Holder> holders_of(const Model& model, Rows rows) {
  std::sort(rows.begin(), rows.end());
  std::map<std::pair<std::string, std::string>, std::uint64_t> bytes;
  auto node = model.graph.nodes.begin();
  for (const Allocation* row : rows) {
    while (node != model.graph.nodes.end() && (node->kind != NodeKind::call || model.call_of(*node).end < row->time))
      ++node;
    const PathId path = node == model.graph.nodes.end() ? kRootPath : node->path;
    const bool earlier = row->address == 0 && row->kind == AllocationKind::allocated;
    bytes[earlier ? std::pair<std::string, std::string>("(before the trace)", "")
                  : std::pair(model.paths.text(model.paths.user_place(path)),
                              std::string(model.paths.nearest_source(path)))] += row->bytes;
  }
  std::vector<MemoryUse::Holder> holders;
  holders.reserve(bytes.size());
  for (const auto& [place, size] : bytes) holders.push_back({place.first, place.second, size});
  std::stable_sort(holders.begin(), holders.end(), [](const auto& a, const auto& b) { return a.bytes > b.bytes; });
  holders.resize(std::min(holders.size(), kHoldersListed));
  return holders;
}

MemoryUse measure_device(const Model& model, std::uint32_t device, const Rows& rows) {
  const Device* limits = model.process.device(device);
  MemoryUse use{.device = device, .capacity = limits == nullptr ? 0 : limits->memory};
  const Nanos stretch = (rows.back()->time - rows.front()->time) / Nanos{kPoints} + 1;
  LiveSet live;
  std::size_t rows_to_peak = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    live.apply(*rows[i]);
    const Nanos time = (rows[i]->time - rows.front()->time) / stretch * stretch;
    if (use.over_time.empty() || use.over_time.back().first != time) use.over_time.emplace_back(time, 0);
    use.over_time.back().second = std::max(use.over_time.back().second, live.bytes());
    if (live.bytes() > use.peak) {
      use.peak = live.bytes();
      rows_to_peak = i + 1;
    }
    if (rows[i]->kind == AllocationKind::failed && use.failures++ == 0)
      use.first_failure = holders_of(model, {rows[i]}).front();
  }
  live = {};
  for (const Allocation* row : std::span(rows).first(rows_to_peak)) live.apply(*row);
  Rows at_peak;
  for (const auto& [address, row] : live.rows()) at_peak.push_back(row);
  use.holders = holders_of(model, at_peak);
  return use;
}

std::string place_text(const MemoryUse::Holder& holder) {
  return !holder.source.empty() ? holder.source : holder.range.empty() ? "no range" : holder.range;
}

}  // namespace

std::vector<MemoryUse> measure_memory(const Model& model) {
  std::map<std::uint32_t, Rows> by_device;
  for (const Allocation& row : model.process.allocations) {
    if (row.heap == Heap::device || row.heap == Heap::framework) by_device[row.device].push_back(&row);
  }
  std::vector<MemoryUse> devices;
  devices.reserve(by_device.size());
  for (const auto& [device, rows] : by_device) devices.push_back(measure_device(model, device, rows));
  // Nsight Systems keeps only the call's result.
  const auto refused = std::count_if(model.process.calls.begin(), model.process.calls.end(), [](const Call& call) {
    return (call.kind == CallKind::allocate || call.kind == CallKind::pool) && call.result == kOutOfMemory;
  });
  if (model.process.recorder == Recorder::nsys && refused > 0) {
    if (devices.empty()) devices.emplace_back();
    devices.front().failures = static_cast<std::uint64_t>(refused);
  }
  return devices;
}

std::vector<Finding> find_vram_pressure(const std::vector<MemoryUse>& devices) {
  std::vector<Finding> findings;
  for (const MemoryUse& use : devices) {
    if (use.failures == 0 && ratio(use.peak, use.capacity) < kNearlyFull) continue;
    std::vector<std::string> holders;
    holders.reserve(use.holders.size());
    for (const auto& holder : use.holders)
      holders.push_back(bytes_text(static_cast<double>(holder.bytes)) + " from " + place_text(holder));
    std::string summary;
    if (use.failures != 0) {
      summary = count_text(static_cast<double>(use.failures), "allocation", "allocations") + " failed" +
                (use.first_failure.bytes == 0
                     ? ""
                     : ", the first for " + bytes_text(static_cast<double>(use.first_failure.bytes))) +
                ". ";
    }
    if (!holders.empty()) {
      summary +=
          fmt::format("The peak is {}{}; the most is {}.", bytes_text(static_cast<double>(use.peak)),
                      use.capacity == 0 ? "" : " of " + bytes_text(static_cast<double>(use.capacity)), holders.front());
    }
    const MemoryUse::Holder& place = use.failures != 0 ? use.first_failure : use.holders.front();
    findings.push_back(
        {.kind = "vram-pressure",
         .urgency = use.failures != 0 ? Urgency::hazard : Urgency::bound,
         .range = place.range,
         .source = place.source,
         .summary = summary,
         .advice = "Shrink the largest holders: a smaller batch, lower precision, recomputing in place "
                   "of keeping, or freeing sooner. Meanwhile `unstall run --vram auto` keeps it running, more slowly.",
         .evidence = {{"device", std::int64_t{use.device}},
                      {"peak_bytes", static_cast<std::int64_t>(use.peak)},
                      {"capacity_bytes", static_cast<std::int64_t>(use.capacity)},
                      {"failed_allocations", static_cast<std::int64_t>(use.failures)},
                      {"failed_bytes", static_cast<std::int64_t>(use.first_failure.bytes)},
                      {"holders", holders}}});
  }
  return findings;
}

}  // namespace unstall
