#include "trace/launches.h"

#include <algorithm>

namespace unstall {

std::vector<std::uint32_t> find_launches(const Process& process) {
  struct Entry {
    std::uint32_t correlation;
    std::uint32_t call;
  };
  std::vector<Entry> entries;
  entries.reserve(process.calls.size());
  for (std::uint32_t i = 0; i < process.calls.size(); ++i) {
    const Call& call = process.calls[i];
    // Helper calls inside one runtime call share its number; a call of no known kind may still start work.
    if (call.correlation != 0 && (submits_work(call.kind) || call.kind == CallKind::other)) {
      entries.push_back({call.correlation, i});
    }
  }
  const auto by_number = [](const Entry& a, const Entry& b) { return a.correlation < b.correlation; };
  if (!std::is_sorted(entries.begin(), entries.end(), by_number)) {
    std::stable_sort(entries.begin(), entries.end(), by_number);
  }

  std::vector<std::uint32_t> launches;
  launches.reserve(process.work.size());
  auto next = entries.begin();
  for (const Work& work : process.work) {
    // Work mostly runs in the order of its calls, which saves the search.
    const auto matches = [&](auto entry) { return entry != entries.end() && entry->correlation == work.correlation; };
    auto first = next;
    auto last = first + (matches(first) ? 1 : 0);
    if (first == last || matches(last))
      std::tie(first, last) = std::equal_range(entries.begin(), entries.end(), Entry{work.correlation, 0}, by_number);
    next = last;
    // Numbers repeat in merged traces and after 2^32 calls: take the last call that began before the work.
    const auto later = std::partition_point(
        first, last, [&](const Entry& entry) { return process.calls[entry.call].start <= work.start; });
    launches.push_back(first == last ? kNone : (later == first ? first : later - 1)->call);
  }
  return launches;
}

}  // namespace unstall
