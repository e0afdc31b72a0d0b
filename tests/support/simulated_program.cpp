#include "support/simulated_program.h"

#include <algorithm>

#include "analysis/report/prediction.h"
#include "import/tidy.h"

namespace unstall {

SimulatedProgram::SimulatedProgram() {
  process.devices.push_back({.memory = 80ULL << 30U,
                             .major = 9,
                             .sms = 132,
                             .threads_per_sm = 2048,
                             .registers_per_sm = 65536,
                             .shared_per_sm = 233472,
                             .shared_per_block = 232448});
}

void SimulatedProgram::call(CallKind kind, const std::string& name, Nanos duration) {
  process.calls.push_back({.start = now,
                           .end = now + duration,
                           .thread = thread,
                           .name = process.strings.intern(name),
                           .correlation = ++correlation_,
                           .kind = kind});
  now += duration;
}

Work& SimulatedProgram::enqueue(std::uint32_t stream, Nanos duration) {
  Nanos start = std::max(now + 2_us, busy_until_[stream] + 1_us);
  if (connections != 0)
    start = queue_started_[stream % connections] = std::max(start, queue_started_[stream % connections]);
  busy_until_[stream] = start + duration;
  return process.work.emplace_back(
      Work{.start = start, .end = start + duration, .stream = stream, .correlation = correlation_});
}

void SimulatedProgram::launch(const std::string& kernel, Nanos duration, std::uint32_t stream) {
  const Nanos room_at = process.work.size() < queue_depth ? 0 : process.work[process.work.size() - queue_depth].end;
  call(CallKind::launch, "cudaLaunchKernel", std::max(4_us, room_at + 2_us - now));
  Work& work = enqueue(stream, duration);
  work.name = process.strings.intern(kernel);
  work.shape = process.shapes.intern(shape);
}

void SimulatedProgram::copy(Direction direction, Memory memory, std::uint64_t bytes, Nanos duration) {
  call(CallKind::copy, "cudaMemcpyAsync", 4_us);
  Work& work = enqueue(7, duration);
  work.kind = WorkKind::copy;
  work.direction = direction;
  work.host_memory = memory;
  work.bytes = bytes;
  if (memory == Memory::pageable) now = process.calls.back().end = work.end + 2_us;
}

void SimulatedProgram::sync() {
  Nanos done = now;
  for (const auto& [stream, time] : busy_until_) done = std::max(done, time);
  call(CallKind::device_sync, "cudaDeviceSynchronize", done + 2_us - now);
}

void SimulatedProgram::order_streams(std::uint32_t first, std::uint32_t second, bool stated) {
  call(CallKind::event_record, "cudaEventRecord", 1_us);
  if (stated) process.links.push_back({99, correlation_, first});
  call(CallKind::stream_wait, "cudaStreamWaitEvent", 1_us);
  if (stated) process.links.push_back({99, correlation_, second});
  busy_until_[second] = std::max(busy_until_[second], busy_until_[first]);
}

void SimulatedProgram::range(const std::string& name, const std::function<void()>& body) {
  const Range opened{now, now, process.strings.intern(name), thread};
  const std::size_t index = process.ranges.size();
  process.ranges.push_back(opened);
  body();
  process.ranges[index].end = now;
}

FrameId SimulatedProgram::frame(const std::string& function, const std::string& file, std::uint32_t line,
                                FrameId parent) {
  const auto id = static_cast<FrameId>(process.frames.size());
  process.frames.push_back({.id = id,
                            .parent = parent,
                            .function = process.strings.intern(function),
                            .file = process.strings.intern(file),
                            .line = line});
  return id;
}

void SimulatedProgram::steps(int count, const std::function<void(int)>& body) {
  for (int i = 0; i < count; ++i) {
    range("ProfilerStep#" + std::to_string(i), [&] {
      body(i);
      sync();
    });
  }
}

Trace SimulatedProgram::finish() {
  Trace trace;
  put_in_order(process, trace.warnings);
  trace.processes.push_back(std::move(process));
  trace.totals = count_totals(trace.processes);
  repair_work(trace.processes.front(), trace.warnings);
  return trace;
}

double SimulatedProgram::predict_ms(const std::vector<std::string>& fixes) {
  Warnings ignored;
  put_in_order(process, ignored);
  std::vector<Fix> parsed;
  parsed.reserve(fixes.size());
  for (const std::string& fix : fixes) parsed.push_back(Fix::parse(fix));
  return to_ms(predict(Model(process, {}), parsed).predicted);
}

const Finding* find(const Report& report, std::string_view kind) {
  const auto found = std::find_if(report.findings.begin(), report.findings.end(),
                                  [&](const Finding& each) { return each.kind == kind; });
  return found == report.findings.end() ? nullptr : &*found;
}

}  // namespace unstall
