#include "import/nsys/files.h"
#include "read_and_report.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return as_text(data, size).starts_with(unstall::kSqliteMagic) ? read_and_report(as_text(data, size)) : 0;
}
