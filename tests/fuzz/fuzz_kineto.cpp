// Also covers gzip, zstd and UTF-16, which are undone before any reader runs.
#include "read_and_report.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return read_and_report(as_text(data, size));
}
