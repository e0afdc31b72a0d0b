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
namespace {

namespace fs = std::filesystem;

/// Writes the rest of `input` to `path`, and gives that back.
std::string unpack(Input& input, const fs::path& path) {
  std::error_code ignored;
  const std::uintmax_t room = fs::space(path.parent_path(), ignored).available / 2;
  std::ofstream file(path, std::ios::binary);
  for (std::string_view bytes; file && input.offset() < room && !(bytes = input.peek(1)).empty();
       input.consume(bytes.size())) {
    file << bytes;
  }
  if (!file.flush() || !input.peek(1).empty()) {
    throw InputError(fmt::format("there is no room to unpack it as {}; set TMPDIR to a larger disk", path.string()));
  }
  return path;
}

std::string export_command(const std::string& path) {
  return fmt::format("nsys export --type sqlite --output {} {}",
                     shell_word(fs::path(path).replace_extension(".sqlite").string()), shell_word(path));
}

void export_and_read(const std::string& path, const std::string& remedy, Trace& trace) {
  const TemporaryFolder folder;
  const std::string exported = folder.file("trace.sqlite");
  const auto run = run_helper({"nsys", "export", "--type", "sqlite", "--output", exported, fs::absolute(path)});
  if (std::error_code ignored; run && run->status == 0 && fs::exists(exported, ignored))
    return read_nsys_sqlite(exported, trace);
  const std::string cause = !run ? "only Nsight Systems reads a .nsys-rep, and nsys is not on the PATH"
                                 : fmt::format("nsys export failed with status {} ({})", run->status, run->last_line());
  throw InputError(cause + ". " + remedy);
}

}  // namespace

void read_nsys_sqlite(const std::string& path, Trace& trace, std::atomic<std::uint64_t>* progress) {
  Database database(path, trace.warnings, progress);
  read_nsys_tables(database, trace);
}

void read_nsys_sqlite(Input& input, Trace& trace) {
  const TemporaryFolder folder;
  read_nsys_sqlite(unpack(input, folder.file("trace.sqlite")), trace);
}

void read_nsys_report(const std::string& path, Trace& trace) {
  export_and_read(path, "Where it works, run: " + export_command(path), trace);
}

void read_nsys_report(Input& input, Trace& trace) {
  const TemporaryFolder folder;
  export_and_read(unpack(input, folder.file("trace.nsys-rep")),
                  "Where it works, unpack it as trace.nsys-rep and run: " + export_command("trace.nsys-rep"), trace);
}

void refuse_nsys_stream() {
  throw InputError(
      "it is a .qdstrm, which Nsight Systems has not yet turned into a report. Run `QdstrmImporter -i FILE` from the "
      "host folder of the version that wrote it, and open the .nsys-rep");
}

}  // namespace unstall
