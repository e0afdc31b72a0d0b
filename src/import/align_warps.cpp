#include "import/align_warps.h"

#include <algorithm>

namespace unstall {
namespace {

constexpr std::size_t kSamplesAPiece = 10'000;  // clocks drift, so each piece is moved by itself
constexpr std::size_t kSamplesCompared = 1000;
constexpr Nanos kFarthest = 4 * kMillisecond;
constexpr Nanos kStride = 10 * kMicrosecond;
constexpr double kLeastFit = 0.9;

/// When any kernel ran on one device, in order.
using Spans = std::vector<std::pair<Nanos, Nanos>>;

/// The share of the samples' warps that overlap a kernel, after the shift.
double fit(const std::vector<WarpSample>& samples, const Spans& busy, Nanos shift) {
  double inside = 0;
  double all = 0;
  auto span = busy.begin();
  for (const WarpSample& sample : samples) {
    const auto ends_before = [&](const auto& each) { return each.second <= sample.start + shift; };
    if (span != busy.end() && ends_before(*span)) span = std::partition_point(span, busy.end(), ends_before);
    all += sample.hundredths;
    inside += span != busy.end() && span->first < sample.end + shift ? sample.hundredths : 0;
  }
  return all == 0 ? 1 : inside / all;
}

/// The middle of the best stretch of shifts; of equal stretches, the nearest to `guess`. Empty where none is good.
std::optional<Nanos> best_shift(const std::vector<WarpSample>& samples, const Spans& busy, Nanos guess) {
  if (fit(samples, busy, guess) == 1) return guess;
  std::vector<double> fits;
  for (Nanos shift = -kFarthest; shift <= kFarthest; shift += kStride)
    fits.push_back(fit(samples, busy, guess + shift));
  const double best = *std::max_element(fits.begin(), fits.end());
  if (best < kLeastFit) return std::nullopt;
  const auto is_best = [&](double value) { return value >= best - 1e-4; };
  Nanos nearest = INT64_MAX;
  for (auto last = fits.begin(), first = last; (first = std::find_if(last, fits.end(), is_best)) != fits.end();) {
    last = std::find_if_not(first, fits.end(), is_best);
    const Nanos middle = (2 * (first - fits.begin()) + (last - first) - 1) * kStride / 2 - kFarthest;
    if (std::abs(middle) < std::abs(nearest)) nearest = middle;
  }
  return guess + nearest;
}

}  // namespace

void align_warps(Process& process, Warnings& warnings) {
  if (process.warps.empty()) return;
  std::map<std::uint16_t, Spans> busy;
  for (const Work& work : process.work) {
    if (work.kind == WorkKind::copy) continue;
    Spans& spans = busy[work.device];
    if (spans.empty() || spans.back().second < work.start) spans.emplace_back(work.start, work.end);
    spans.back().second = std::max(spans.back().second, work.end);
  }
  std::map<std::uint16_t, std::vector<WarpSample>> by_device;
  for (const WarpSample& sample : process.warps) by_device[sample.device].push_back(sample);
  process.warps.clear();
  for (const auto& [device, samples] : by_device) {
    Nanos shift = 0;
    for (std::size_t first = 0; first < samples.size(); first += kSamplesAPiece) {
      const std::size_t last = std::min(first + kSamplesAPiece, samples.size());
      std::vector<WarpSample> compared;
      // Those beside a quiet sample mark a kernel's edge, and so say the most.
      for (std::size_t i = first; i < last && compared.size() < kSamplesCompared; ++i) {
        const bool at_edge =
            i == first || i + 1 == last || samples[i - 1].hundredths == 0 || samples[i + 1].hundredths == 0;
        if (samples[i].hundredths != 0 && (at_edge || i % 16 == 0)) compared.push_back(samples[i]);
      }
      const std::optional<Nanos> found = best_shift(compared, busy[device], shift);
      if (!found) {
        warnings.add("foreign-warps",
                     "counter samples do not match the kernels, and were left out; another process may share the GPU",
                     last - first);
        continue;
      }
      shift = *found;
      for (std::size_t i = first; i < last; ++i)
        process.warps.push_back({samples[i].start + shift, samples[i].end + shift, samples[i].hundredths, device});
    }
  }
  std::stable_sort(process.warps.begin(), process.warps.end(),
                   [](const auto& a, const auto& b) { return a.start < b.start; });
}

}  // namespace unstall
