#pragma once

#include <functional>
#include <map>
#include <string>

#include "analysis/report/report.h"

namespace unstall {

constexpr Nanos operator""_us(unsigned long long count) { return static_cast<Nanos>(count) * kMicrosecond; }
constexpr Nanos operator""_ms(unsigned long long count) { return static_cast<Nanos>(count) * kMillisecond; }

/// Writes the trace of a program on an ideal GPU, whose delays are round numbers: a call takes 4 µs, work starts 2 µs
/// after its launch or 1 µs after the work ahead, and a sync returns 2 µs after the work.
class SimulatedProgram {
 public:
  SimulatedProgram();

  void host(Nanos time) { now += time; }
  void launch(const std::string& kernel, Nanos duration, std::uint32_t stream = 7);
  void copy(Direction direction, Memory memory, std::uint64_t bytes, Nanos duration);
  void read_value() { copy(Direction::to_host, Memory::pageable, 4, 2_us); }
  void sync();
  void call(CallKind kind, const std::string& name, Nanos duration);
  void order_streams(std::uint32_t first, std::uint32_t second, bool stated = true);
  void range(const std::string& name, const std::function<void()>& body);
  FrameId frame(const std::string& function, const std::string& file, std::uint32_t line, FrameId parent = 0);

  /// Each in a ProfilerStep range, ended by a device sync.
  void steps(int count, const std::function<void(int)>& body);

  /// Takes the process out, as a reader would deliver it.
  Trace finish();
  Report report(const ReportOptions& options = {}) { return make_report(finish(), options); }

  /// The median step after these fixes, in milliseconds.
  double predict_ms(const std::vector<std::string>& fixes);

  Process process;
  Nanos now = 1_ms;
  std::uint32_t thread = 1;
  Shape shape{.grid = {1056, 1, 1}, .block = {256, 1, 1}, .registers = 32};
  std::uint32_t connections = 0;
  std::size_t queue_depth = SIZE_MAX;

 private:
  Work& enqueue(std::uint32_t stream, Nanos duration);

  std::map<std::uint32_t, Nanos> busy_until_;
  std::map<std::uint32_t, Nanos> queue_started_;
  std::uint32_t correlation_ = 0;
};

/// Null where there is none.
const Finding* find(const Report& report, std::string_view kind);

}  // namespace unstall
