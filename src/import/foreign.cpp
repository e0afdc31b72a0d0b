#include "import/foreign.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "import/json/head.h"
#include "trace/protobuf.h"

namespace unstall {
namespace {

using namespace std::string_view_literals;

/// A run of packets, all in field 1 and each a message. The last one may be cut off where the head ends.
bool is_perfetto(std::string_view head) {
  std::size_t packets = 0;
  for (; const std::optional<protobuf::Field> packet = protobuf::take_field(head); ++packets) {
    if (packet->tag != 1 || packet->type != protobuf::Type::bytes) return false;
    for (std::string_view rest = packet->bytes; !rest.empty();) {
      if (!protobuf::take_field(rest)) return packets >= 2;
    }
  }
  return packets >= (head.empty() ? 1 : 2);
}

struct ForeignFormat {
  bool (*recognises)(std::string_view head);
  std::string_view description;
};

constexpr std::array<ForeignFormat, 16> kFormats = {{
    {[](std::string_view head) { return head.find_first_not_of(" \t\r\n") == std::string_view::npos; }, "it is empty"},
    {[](std::string_view head) { return head.starts_with("version https://git-lfs"); },
     "it is a Git LFS pointer, not the trace; run `git lfs pull`"},
    {[](std::string_view head) { return head.starts_with("U3w[END]NVIDIA"); },
     "it is a .qdstrm, which Nsight Systems has not yet turned into a report. Run `QdstrmImporter -i FILE` from the "
     "host folder of the version that wrote it, and open the .nsys-rep"},
    {[](std::string_view head) { return head.starts_with("NVR\0"sv); },
     "it is a Nsight Compute report, which replays single kernels and has no timeline. Record with `unstall record` "
     "or `nsys profile`"},
    {[](std::string_view head) {
       return starts_with_any(head, {"7z\xbc\xaf", "Rar!", "\x04\x22\x4d\x18"});
     },
     "it is packed with 7-Zip, RAR or LZ4; unpack it first"},
    {[](std::string_view head) {
       return starts_with_any(head, {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"});
     },
     "it is a Python pickle, such as a memory snapshot. Export a trace with torch.profiler's export_chrome_trace"},
    {[](std::string_view head) {
       return starts_with_any(lowercase(head.substr(0, 16)), {"<!doctype html", "<html"});
     },
     "it is an HTML page; a download may have saved the page in place of the trace"},
    {[](std::string_view head) { return contains(head.substr(0, 64), "brain.Event"); },
     "it is a TensorBoard event file. The trace is the .xplane.pb or .pt.trace.json beside it or under "
     "plugins/profile"},
    {[](std::string_view head) {
       return starts_with_any(head, {"ARROW1", "PAR1", "\x89HDF"});
     },
     "it is an Arrow, Parquet or HDF5 table. Of Nsight Systems' exports only SQLite is read: nsys export --type "
     "sqlite"},
    {[](std::string_view head) { return contains(head.substr(0, head.find('\n')), "\"Start_Timestamp\","); },
     "it is a CSV table of rocprofv3. Record with `rocprofv3 --runtime-trace --output-format json`"},
    {is_perfetto,
     "it is a trace in Perfetto's protobuf format, which does not say what is GPU work. Give the trace that it was "
     "made from; with rocprofv3, add `--output-format json`"},
    {[](std::string_view head) {
       return is_json(head) && contains_any(head, {"\"BeginNs\"", "\"CPU HIP API\"", "\"CPU HSA API\""});
     },
     "it is the JSON of the first rocprof. Record with `rocprofv3 --runtime-trace --output-format json`, or with "
     "torch.profiler"},
    {[](std::string_view head) { return is_json(head) && contains(head, "\"CPU functions\""); },
     "it comes from PyTorch's legacy autograd profiler, which records no kernels. Record with torch.profiler.profile"},
    {[](std::string_view head) { return is_json(head) && contains(head, "\"span_indx\""); },
     "it comes from PaddlePaddle's profiler. Record the program with `unstall record`"},
    {[](std::string_view head) { return is_json(head) && contains(head, "/stream:all Compute"); },
     "it is a timeline of TensorFlow 1. Record with tf.profiler, or with `unstall record`"},
    {[](std::string_view head) {
       return is_json(head) && contains_any(head, {"\"CudaEvent\"", "\"globalTid\""});
     },
     "it is a JSON export of Nsight Systems, of which only SQLite is read: nsys export --type sqlite"},
}};

const ForeignFormat* format_of(std::string_view head) {
  const auto* found =
      std::find_if(kFormats.begin(), kFormats.end(), [&](const ForeignFormat& each) { return each.recognises(head); });
  return found == kFormats.end() ? nullptr : found;
}

}  // namespace

bool is_foreign_file(std::string_view head) { return format_of(head) != nullptr; }

std::string describe_foreign_file(std::string_view head) {
  constexpr std::size_t kShown = 24;
  if (const ForeignFormat* format = format_of(head)) return std::string(format->description);
  return "it is no trace of unstall, torch.profiler, Nsight Systems, JAX, TensorFlow, rocprofv3 or ONNX Runtime: it "
         "begins with \"" +
         printable(head.substr(0, kShown)) + "\"";
}

}  // namespace unstall
