// Field numbers are those of Perfetto's perfetto_trace.proto.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <fstream>

#include "analysis/report/details.h"
#include "base/replacement.h"
#include "base/text.h"
#include "output/export.h"
#include "trace/launches.h"
#include "trace/names.h"
#include "trace/protobuf.h"
#include "trace/timed_tables.h"

namespace unstall {
namespace {

using protobuf::Message;
using TrackId = std::uint64_t;

namespace packet {
enum : std::uint8_t { timestamp = 8, sequence = 10, event = 11, interned = 12, flags = 13, track = 60 };
}
namespace track {
enum : std::uint8_t { uuid = 1, name = 2, process = 3, parent = 5, counter = 8 };
}
namespace event {
enum : std::uint8_t { annotation = 4, type = 9, name_id = 10, track = 11, value = 44, flow = 47, flow_end = 48 };
enum Type : std::uint8_t { begin = 1, end = 2, counter = 4 };
}  // namespace event

void annotate(Message& slice, const char* key, const auto& value) {
  Message annotation(slice, event::annotation);
  annotation.add_bytes(10, key);
  if constexpr (std::is_integral_v<std::remove_cvref_t<decltype(value)>>) {
    annotation.add_number(4, static_cast<std::uint64_t>(value));
  } else {
    annotation.add_bytes(6, printable(value));
  }
}

class Writer {
 public:
  explicit Writer(std::ostream& out) : out_(out) {
    constexpr std::uint32_t kStateCleared = 1;
    write([](Message& message) { message.add_number(packet::flags, kStateCleared); });
  }

  TrackId add_track(TrackId parent, const std::string& name, bool counts = false) {
    write([&](Message& message) {
      Message descriptor(message, packet::track);
      descriptor.add_number(track::uuid, ++last_track_);
      descriptor.add_bytes(track::name, printable(name));
      if (parent != 0) descriptor.add_number(track::parent, parent);
      if (counts) descriptor.add_bytes(track::counter, "");
    });
    return last_track_;
  }

  TrackId add_process(std::uint64_t pid, const std::string& name) {
    write([&](Message& message) {
      Message descriptor(message, packet::track);
      descriptor.add_number(track::uuid, ++last_track_);
      Message process(descriptor, track::process);
      process.add_number(1, pid);
      process.add_bytes(6, printable(name));
    });
    return last_track_;
  }

  void add_event(TrackId on, Nanos time, event::Type type, std::string_view name,
                 const std::function<void(Message&)>& more) {
    constexpr std::uint32_t kNeedsState = 2;
    write([&](Message& message) {
      message.add_number(packet::timestamp, static_cast<std::uint64_t>(std::max<Nanos>(time, 0)));
      message.add_number(packet::flags, kNeedsState);
      const std::size_t known = names_.size();
      const std::uint64_t id = names_.intern(name);
      if (names_.size() > known) {
        Message interned(message, packet::interned);
        Message entry(interned, 2);
        entry.add_number(1, id);
        entry.add_bytes(2, printable(name));
      }
      Message body(message, packet::event);
      body.add_number(event::type, type);
      body.add_number(event::track, on);
      if (id != 0) body.add_number(event::name_id, id);
      if (more) more(body);
    });
  }

 private:
  void write(const auto& fill) {
    bytes_.clear();
    {
      Message trace(bytes_);
      Message message(trace, 1);
      message.add_number(packet::sequence, 1);
      fill(message);
    }
    out_ << bytes_;
  }

  std::ostream& out_;
  std::string bytes_;
  StringTable names_;
  TrackId last_track_ = 0;
};

/// Takes slices in order of start. A track's slices must nest, so one that would not goes to a further track.
class Lane {
 public:
  Lane(Writer& writer, TrackId parent, std::string name) : writer_(writer), parent_(parent), name_(std::move(name)) {}

  void add(Nanos start, Nanos end, std::string_view name, const std::function<void(Message&)>& more = {}) {
    constexpr std::size_t kMostTracks = 64;
    auto track = tracks_.begin();
    for (; track != tracks_.end(); ++track) {
      close_until(*track, start);
      if (track->open.empty() || end <= track->open.back()) break;
    }
    if (track == tracks_.end() && tracks_.size() == kMostTracks) end = (--track)->open.back();
    if (track == tracks_.end()) track = tracks_.insert(track, {writer_.add_track(parent_, name_)});
    writer_.add_event(track->id, start, event::begin, name, more);
    track->open.push_back(end);
  }

  void close() {
    for (Track& track : tracks_) close_until(track, INT64_MAX);
  }

 private:
  struct Track {
    TrackId id = 0;
    std::vector<Nanos> open;
  };

  void close_until(Track& track, Nanos time) {
    for (; !track.open.empty() && track.open.back() <= time; track.open.pop_back())
      writer_.add_event(track.id, track.open.back(), event::end, "", {});
  }

  Writer& writer_;
  TrackId parent_;
  std::string name_;
  std::vector<Track> tracks_;
};

class ProcessWriter {
 public:
  /// `number` tells processes apart where their pids do not.
  ProcessWriter(Writer& writer, const Process& process, Nanos zero, std::size_t number)
      : writer_(writer), process_(process), zero_(zero), flows_(std::uint64_t{number + 1} << 32U) {
    const std::string label = process_label(process.rank, process.pid);
    root_ = writer.add_process(number + 1, process.program.empty() ? label : process.program + ", " + label);
  }

  void add_events() {
    const std::vector<std::uint32_t> launches = find_launches(process_);
    add_host(launches);
    add_work(launches);
    std::map<std::uint16_t, TrackId> counters;
    for (const WarpSample& sample : process_.warps) {
      TrackId& id = counters[sample.device];
      if (id == 0) id = writer_.add_track(root_, fmt::format("GPU {} active warps an SM", sample.device), true);
      writer_.add_event(id, sample.start - zero_, event::counter, "", [&](Message& body) {
        body.add_fixed64(event::value, std::bit_cast<std::uint64_t>(sample.hundredths / 100.0));
      });
    }
  }

  /// Each finding lies on the step that shows it best, or else on the typical one.
  void add_findings(const Model& model, const Report& report) {
    Lane steps(writer_, root_, "Steps");
    std::multimap<Nanos, std::size_t> by_begin;  // A server's requests overlap, and are listed by their ends.
    for (std::size_t i = 0; i < model.steps.list.size(); ++i) by_begin.emplace(model.steps.list[i].begin, i);
    for (const auto& [begin, i] : by_begin)
      steps.add(begin - zero_, model.steps.list[i].end - zero_, fmt::format("step {}", i + 1));
    steps.close();
    const Details details = make_details(model, report);
    std::multimap<Nanos, std::pair<Nanos, std::size_t>> spans;
    for (std::size_t i = 0; i < report.findings.size() && !details.steps.empty(); ++i) {
      const Timeline& step = details.steps.at(details.findings[i] ? details.findings[i]->step : details.typical_step);
      spans.insert({step.origin + step.from - zero_, {step.origin + step.length - zero_, i}});
    }
    Lane lane(writer_, root_, "Findings");
    for (const auto& [start, rest] : spans) {
      const Finding& finding = report.findings[rest.second];
      lane.add(start, rest.first, fmt::format("{}. {}: {}", rest.second + 1, finding.kind, finding.summary),
               [&](Message& slice) {
                 annotate(slice, "range", finding.range), annotate(slice, "kernel", finding.kernel),
                     annotate(slice, "source", finding.source);
                 annotate(slice, "saving_ns", finding.saving), annotate(slice, "once_ns", finding.once);
                 annotate(slice, "fix", finding.fix ? finding.fix->text() : ""),
                     annotate(slice, "advice", finding.advice);
               });
    }
    lane.close();
  }

 private:
  void add_host(const std::vector<std::uint32_t>& launches) {
    std::vector<bool> has_work(process_.calls.size());
    for (const std::uint32_t call : launches) {
      if (call != kNone) has_work[call] = true;
    }
    std::map<std::uint32_t, Lane> threads;
    const auto lane = [&](std::uint32_t thread) -> Lane& {
      const auto found = threads.find(thread);
      return (found != threads.end()
                  ? found
                  : threads.try_emplace(thread, writer_, root_, fmt::format("Thread {}", thread)).first)
          ->second;
    };
    auto range = process_.ranges.begin();
    const auto add_ranges_until = [&](Nanos time) {
      for (; range != process_.ranges.end() && range->start <= time; ++range)
        lane(range->thread).add(range->start - zero_, range->end - zero_, process_.strings[range->name]);
    };
    for (std::size_t i = 0; i < process_.calls.size(); ++i) {
      const Call& call = process_.calls[i];
      add_ranges_until(call.start);
      lane(call.thread).add(call.start - zero_, call.end - zero_, process_.strings[call.name], [&](Message& slice) {
        if (has_work[i]) slice.add_fixed64(event::flow, flows_ + i);
      });
    }
    add_ranges_until(INT64_MAX);
    for (auto& [thread, each] : threads) each.close();
  }

  /// A graph's arrow ends at its first node.
  void add_work(const std::vector<std::uint32_t>& launches) {
    std::map<std::uint32_t, Lane> streams;
    std::vector<bool> arrived(process_.calls.size());
    for (std::size_t i = 0; i < process_.work.size(); ++i) {
      const Work& work = process_.work[i];
      if (!streams.contains(work.stream))
        streams.try_emplace(work.stream, writer_, root_, fmt::format("GPU {} stream {}", work.device, work.stream));
      streams.at(work.stream).add(work.start - zero_, work.end - zero_, work_name(process_, work), [&](Message& slice) {
        if (launches[i] != kNone && !arrived[launches[i]]) slice.add_fixed64(event::flow_end, flows_ + launches[i]);
        if (launches[i] != kNone) arrived[launches[i]] = true;
        if (work.bytes != 0) annotate(slice, "bytes", work.bytes);
        if (const Shape& shape = process_.shapes[work.shape]; work.shape != 0) {
          annotate(slice, "launch",
                   fmt::format("grid {},{},{}; block {},{},{}; {} registers; {} B shared", shape.grid[0], shape.grid[1],
                               shape.grid[2], shape.block[0], shape.block[1], shape.block[2], shape.registers,
                               shape.static_shared + shape.dynamic_shared));
        }
      });
    }
    for (auto& [stream, each] : streams) each.close();
  }

  Writer& writer_;
  const Process& process_;
  Nanos zero_;
  std::uint64_t flows_;
  TrackId root_ = 0;
};

}  // namespace

void export_perfetto(const Trace& trace, const Report& report, const std::string& path) {
  const Replacement file(path);
  std::ofstream out(file.draft(), std::ios::binary);
  Writer writer(out);
  const std::vector<Nanos> zeros = trace_starts(trace);
  for (std::size_t i = 0; i < trace.processes.size(); ++i) {
    ProcessWriter process(writer, trace.processes[i], zeros[i], i);
    if (!report.processes.empty() && report.processes[report.focus].index == i)
      process.add_findings(*report.processes[report.focus].model, report);
    process.add_events();
  }
  out.close();
  if (!out) fail_to_write(path);
  file.commit();
}

}  // namespace unstall
