// Writes a training loop of any length to stdout, with small kernels, a sync and a host gap in each step:
//   make_trace json|native|native-without-ranges EVENTS
#include <fmt/core.h>

#include <cstdlib>
#include <random>
#include <string_view>

#include "trace/chunk_writer.h"
#include "trace/string_table.h"

namespace unstall {
namespace {

class Loop {
 public:
  void step(long number) {
    scope(fmt::format("ProfilerStep#{}", number), [&] {
      scope("load_batch", [&] { now_ += 2 * kMillisecond; });
      scope("forward", [&] { layers("forward", 100, 3); });
      scope("check", [&] { sync(); });
      scope("backward", [&] { layers("backward", 200, 25); });
      scope("update", [&] { layers("update", 50, 2); });
      sync();
    });
  }

  std::size_t rows() const { return calls.size() + work.size() + ranges.size(); }

  StringTable strings;
  std::vector<Call> calls;
  std::vector<format::WorkRow> work;
  std::vector<Range> ranges;

 private:
  Nanos about(Nanos microseconds) {
    return microseconds * 900 + static_cast<Nanos>(random_() % static_cast<unsigned>(microseconds * 200));
  }

  template <class Body>
  void scope(const std::string& name, Body body, RangeKind kind = RangeKind::scope) {
    const Nanos start = now_ += about(1);
    body();
    ranges.push_back({start, now_ += about(1), strings.intern(name), 1, kind});
  }

  void call(const char* name, CallKind kind, Nanos end) {
    calls.push_back({now_, end, 1, strings.intern(name), ++correlation_, 0, 0, 0, kind});
    now_ = end;
  }

  void sync() { call("cudaStreamSynchronize", CallKind::stream_sync, std::max(now_, busy_until_) + about(3)); }

  void layers(const char* phase, int count, Nanos microseconds) {
    for (int i = 0; i < count; ++i) {
      const auto launch = [&] {
        now_ += about(4);
        call("cudaLaunchKernel", CallKind::launch, now_ + about(4));
        const Nanos start = std::max(now_ + about(2), busy_until_ + about(1));
        busy_until_ = start + about(microseconds);
        const auto name = fmt::format(
            "void at::native::elementwise_kernel<128, at::native::{}{}Functor<float> >(int, float*)", phase, i % 20);
        work.push_back({{.start = start,
                         .end = busy_until_,
                         .name = strings.intern(name),
                         .stream = 7,
                         .correlation = correlation_},
                        {.grid = {1024, 1, 1}, .block = {128, 1, 1}, .registers = 32}});
      };
      scope(fmt::format("aten::{}_{}", phase, i % 20), launch, RangeKind::op);
    }
  }

  std::minstd_rand random_;
  Nanos now_ = kSecond;
  Nanos busy_until_ = 0;
  std::uint32_t correlation_ = 0;
};

/// Laid out as Kineto does, with its flow arrows.
void write_json(const Loop& loop) {
  const auto event = [&](std::string_view category, StringId name, Nanos start, Nanos end, std::string_view arguments) {
    fmt::print(
        "  {{\n    \"ph\": \"X\", \"cat\": \"{}\", \"name\": \"{}\", \"pid\": 1, \"tid\": 1,\n    \"ts\": {}.{:03}, "
        "\"dur\": {}.{:03},\n"
        "    \"args\": {{\n      \"External id\": 123456, {}\n    }}\n  }},\n",
        category, loop.strings[name], start / 1000, start % 1000, (end - start) / 1000, (end - start) % 1000,
        arguments);
  };
  const auto arrow = [](char phase, std::uint32_t id, Nanos time) {
    fmt::print(
        "  {{\n    \"ph\": \"{}\", \"id\": {}, \"pid\": 1, \"tid\": 1, \"ts\": {},\n    \"cat\": \"ac2g\", \"name\": "
        "\"ac2g\"\n  }},\n",
        phase, id, time / 1000);
  };
  for (const Range& range : loop.ranges) {
    event(range.kind == RangeKind::op ? "cpu_op" : "user_annotation", range.name, range.start, range.end,
          R"("Record function id": 0, "Ev Idx": 123456)");
  }
  for (const Call& call : loop.calls) {
    event("cuda_runtime", call.name, call.start, call.end,
          fmt::format(R"("cbid": 211, "correlation": {})", call.correlation));
    arrow('s', call.correlation, call.start);
  }
  for (const auto& [work, shape] : loop.work) {
    event(
        "kernel", work.name, work.start, work.end,
        fmt::format(
            R"("queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": {}, "registers per thread": 32, "shared memory": 0, )"
            R"("blocks per SM": 7.75, "warps per SM": 31.03, "grid": [1024, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 48)",
            work.correlation));
    arrow('f', work.correlation, work.start);
  }
}

void write_native(const Loop& loop, StringId& strings_written) {
  std::vector<format::StringRow> strings;
  for (; strings_written < loop.strings.size(); ++strings_written)
    strings.push_back({strings_written, std::string(loop.strings[strings_written])});
  format::ChunkWriter writer(1);
  writer.add(strings);
  writer.add(loop.calls);
  writer.add(loop.work);
  writer.add(loop.ranges);
  fmt::print("{}", writer.take());
}

void write_trace(std::string_view kind, std::size_t events) {
  const bool json = kind == "json";
  fmt::print("{}", json ? "{\"traceEvents\": [\n" : format::file_header());
  Loop loop;
  StringId strings_written = 1;
  long step = 0;
  for (std::size_t written = 0; written < events;) {
    for (int i = 0; i < 10; ++i) loop.step(step++);
    if (kind == "native-without-ranges") loop.ranges.clear();
    json ? write_json(loop) : write_native(loop, strings_written);
    written += loop.rows() + (json ? loop.calls.size() + loop.work.size() : 0);
    loop.calls.clear();
    loop.work.clear();
    loop.ranges.clear();
  }
  if (json) fmt::print("  {{\"ph\": \"i\", \"name\": \"Record Window End\", \"ts\": 0}}\n]}}\n");
}

}  // namespace
}  // namespace unstall

int main(int count, char** words) {
  if (count != 3) return 2;
  unstall::write_trace(words[1], std::strtoull(words[2], nullptr, 10));
  return 0;
}
