#include "import/nsys/files.h"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "base/errors.h"
#include "base/subprocess.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "import/nsys/tables.h"

namespace unstall {

namespace fs = std::filesystem;

void read_nsys_sqlite(const std::string& path, Trace& trace, std::atomic<std::uint64_t>* progress) {
  Database database(path, trace.warnings, progress);
  read_nsys_tables(database, trace);
}

void read_nsys_sqlite(Input& input, Trace& trace) {
  const TemporaryFolder folder;
  const std::string path = folder.file("trace.sqlite");
  std::error_code ignored;
  const std::uintmax_t room = fs::space(folder.file(""), ignored).available / 2;
  std::ofstream file(path, std::ios::binary);
  for (std::string_view bytes; file && input.offset() < room && !(bytes = input.peek(1)).empty();
       input.consume(bytes.size())) {
    file << bytes;
  }
  if (!file.flush() || !input.peek(1).empty()) {
    throw InputError(fmt::format("there is no room to unpack it as {}; set TMPDIR to a larger disk", path));
  }
  read_nsys_sqlite(path, trace);
}

void read_nsys_report(const std::string& path, Trace& trace) {
  const TemporaryFolder folder;
  const std::string exported = folder.file("trace.sqlite");
  const auto run = run_helper({"nsys", "export", "--type", "sqlite", "--output", exported, fs::absolute(path)});
  if (std::error_code ignored; run && run->status == 0 && fs::exists(exported, ignored))
    return read_nsys_sqlite(exported, trace);
  const std::string cause = !run ? "only Nsight Systems reads a .nsys-rep, and nsys is not on the PATH"
                                 : fmt::format("nsys export failed with status {} ({})", run->status, run->last_line());
  throw InputError(fmt::format("{}. Where it works, run: nsys export --type sqlite --output {} {}", cause,
                               shell_word(fs::path(path).replace_extension(".sqlite").string()), shell_word(path)));
}

}  // namespace unstall
