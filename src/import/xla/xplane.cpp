// XLA's xplane.pb. Field numbers are those of tsl/profiler/protobuf/xplane.proto.
#include <fmt/core.h>

#include "base/errors.h"
#include "base/text.h"
#include "import/importer.h"
#include "import/limits.h"
#include "import/xla/builder.h"
#include "trace/format.h"
#include "trace/protobuf.h"

namespace unstall {
namespace {

namespace space {
enum : std::uint8_t { plane = 1, error = 2, warning = 3, host = 4 };
}
namespace plane {
enum : std::uint8_t { name = 2, line = 3, event_names = 4, stat_names = 5, stat = 6 };
}
namespace line {
enum : std::uint8_t { id = 1, start_ns = 3, event = 4 };
}
namespace event {
enum : std::uint8_t { name_id = 1, offset_ps = 2, duration_ps = 3, stat = 4 };
}
namespace statistic {
enum : std::uint8_t { name_id = 1, text = 5, text_id = 7 };
}
namespace metadata {
enum : std::uint8_t { key = 1, value = 2, name = 2 };
}

using protobuf::Field;

struct DamagedMessage : std::exception {};

/// Throws DamagedMessage.
template <class Visit>
void each_field(std::string_view message, Visit visit) {
  while (const std::optional<Field> field = protobuf::take_field(message)) visit(*field);
  if (!message.empty()) throw DamagedMessage();
}

Field field_of(std::string_view message, std::uint32_t tag) {
  Field found;
  each_field(message, [&](const Field& field) { found = field.tag == tag ? field : found; });
  return found;
}

Nanos from_picoseconds(std::uint64_t time) { return static_cast<Nanos>(time / 1000 + (time % 1000 >= 500 ? 1 : 0)); }

/// A plane is a host or a device. Its names come after its events, so it is read whole.
class PlaneReader {
 public:
  PlaneReader(std::string_view bytes, XlaBuilder& builder) : bytes_(bytes), builder_(builder) {}

  void read() {
    each_field(bytes_, [&](const Field& field) {
      if (field.tag == plane::name) device_ = XlaBuilder::device_of(field.bytes);
      if (field.tag == plane::name) is_host_ = contains(field.bytes, "/host:");
      if (field.tag != plane::event_names && field.tag != plane::stat_names) return;
      Names& names = field.tag == plane::event_names ? event_names_ : stat_names_;
      names[field_of(field.bytes, metadata::key).number] =
          field_of(field_of(field.bytes, metadata::value).bytes, metadata::name).bytes;
    });
    each_field(bytes_, [&](const Field& field) {
      if (field.tag == plane::line && (device_ || is_host_)) read_line(field.bytes);
      if (field.tag == plane::stat) read_stat(field.bytes, [&](auto... stat) { builder_.describe(device_, stat...); });
    });
  }

 private:
  using Names = std::unordered_map<std::uint64_t, std::string_view>;

  static std::string_view name_in(const Names& names, std::uint64_t id) {
    const auto found = names.find(id);
    return found == names.end() ? std::string_view() : found->second;
  }

  void read_stat(std::string_view bytes, const auto& take) const {
    std::string_view key;
    std::string_view text;
    std::uint64_t number = 0;
    each_field(bytes, [&](const Field& field) {
      switch (field.tag) {
        case statistic::name_id: key = name_in(stat_names_, field.number); break;
        case statistic::text: text = field.bytes; break;
        case statistic::text_id: text = name_in(stat_names_, field.number); break;
        default: number = field.number;
      }
    });
    take(key, text, static_cast<std::int64_t>(number));
  }

  void read_line(std::string_view bytes) {
    const std::uint64_t id = field_of(bytes, line::id).number;
    const Nanos start = std::clamp(static_cast<Nanos>(field_of(bytes, line::start_ns).number), -kMaxTime, kMaxTime);
    each_field(bytes, [&](const Field& field) {
      if (field.tag == line::event) read_event(field.bytes, id, start);
    });
  }

  void read_event(std::string_view bytes, std::uint64_t line_id, Nanos line_start) {
    XlaEvent found{.name = name_in(event_names_, 0), .start = line_start, .line = line_id};
    Nanos duration = 0;
    each_field(bytes, [&](const Field& field) {
      if (field.tag == event::name_id) found.name = name_in(event_names_, field.number);
      if (field.tag == event::offset_ps) found.start = line_start + static_cast<Nanos>(field.number) / 1000;
      if (field.tag == event::duration_ps) duration = from_picoseconds(field.number);
      if (field.tag == event::stat) read_stat(field.bytes, [&](auto... stat) { found.set(stat...); });
    });
    found.end = found.start + duration;
    device_ ? builder_.add_work(*device_, found) : builder_.add_host_event(found);
    check_memory_budget(builder_.bytes() + bytes_.size());
  }

  std::string_view bytes_;
  XlaBuilder& builder_;
  std::optional<std::uint16_t> device_;
  bool is_host_ = false;
  Names event_names_;
  Names stat_names_;
};

/// The tag and the size that begin a field of the file, all of which hold bytes. `head` is left behind them.
bool take_field_header(std::string_view& head, std::uint64_t& tag, std::uint64_t& size) {
  if (!format::take_varint(head, tag) || !format::take_varint(head, size)) return false;
  const bool holds_bytes = (tag & 7U) == static_cast<unsigned>(protobuf::Type::bytes);
  tag >>= 3U;
  return holds_bytes;
}

/// False where the file is cut off or damaged from here on.
bool read_field(Input& input, XlaBuilder& builder, Warnings& warnings) {
  constexpr std::size_t kLongestHeader = 20;
  std::string_view rest = input.peek(kLongestHeader);
  const std::size_t available = rest.size();
  std::uint64_t tag = 0;
  std::uint64_t size = 0;
  if (!take_field_header(rest, tag, size) || size > INT32_MAX) return false;
  input.consume(available - rest.size());
  check_memory_budget(builder.bytes() + size);
  const std::string_view bytes = input.peek(size).substr(0, size);
  if (bytes.size() < size) return false;
  try {
    if (tag == space::plane) PlaneReader(bytes, builder).read();
  } catch (const DamagedMessage&) {
    warnings.add("damaged-table",
                 fmt::format("planes are damaged and were read in part, first at byte {}", input.offset()));
  }
  if (tag == space::host) builder.set_host(bytes);
  if (tag == space::error)
    warnings.add("profiler-error", "XLA's profiler reported errors, first: " + std::string(bytes));
  if (tag == space::warning && contains(bytes, "drop"))
    warnings.add("dropped-events", "XLA's profiler dropped events: " + std::string(bytes));
  input.consume(size);
  return true;
}

void read_xplane(const OpenFile& file, Trace& trace) {
  XlaBuilder builder;
  while (!file.input.peek(1).empty()) {
    if (read_field(file.input, builder, trace.warnings)) continue;
    const std::string where = fmt::format("cut off in the plane at byte {}", file.input.offset());
    if (builder.is_empty())
      throw InputError("it is an xplane.pb of JAX or TensorFlow, " + where + ", before any event");
    trace.warnings.add("cut-off", "the file is " + where + "; the hosts and devices before that were read");
    break;
  }
  trace.processes.push_back(builder.finish());
}

/// The first plane begins with its name, after its id unless that is 0.
bool is_xplane(std::string_view head) {
  constexpr char kId = 0x08;
  std::uint64_t tag = 0;
  std::uint64_t size = 0;
  if (!take_field_header(head, tag, size) || tag != space::plane) return false;
  if (head.starts_with(kId) && !(format::take_varint(head, tag) && format::take_varint(head, size))) return false;
  return take_field_header(head, tag, size) && tag == plane::name &&
         starts_with_any(head, {"/host:", "/device:", "/custom", "Task Environment", "Host CPUs"});
}

}  // namespace

extern const Importer kXplaneImporter = {is_xplane, read_xplane};

}  // namespace unstall
