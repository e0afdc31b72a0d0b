#include "import/nsys/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/errors.h"
#include "base/text.h"
#include "import/nsys/tables.h"

namespace unstall {
namespace {

namespace fs = std::filesystem;

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code ignored;
    path_ = (fs::temp_directory_path(ignored) / "unstall-XXXXXX").string();
    if (mkdtemp(path_.data()) == nullptr)
      throw InputError(fmt::format("cannot create {}: {}", path_, std::strerror(errno)));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string file(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

 private:
  std::string path_;
};

/// The exit status, or -1 where there is no nsys on the PATH.
int run_export(const std::string& report, const std::string& output, const std::string& log) {
  std::vector<std::string> words = {"nsys", "export", "--type", "sqlite", "--output", output, fs::absolute(report)};
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error = posix_spawnp(&child, "nsys", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return -1;
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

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
  const int status = run_export(path, exported, folder.file("log"));
  if (std::error_code ignored; status == 0 && fs::exists(exported, ignored)) return read_nsys_sqlite(exported, trace);
  std::string said;
  std::getline(std::ifstream(folder.file("log")) >> std::ws, said);
  const std::string cause = status < 0 ? "only Nsight Systems reads a .nsys-rep, and nsys is not on the PATH"
                                       : fmt::format("nsys export failed with status {} ({})", status, said);
  throw InputError(fmt::format("{}. Where it works, run: nsys export --type sqlite --output {} {}", cause,
                               shell_word(fs::path(path).replace_extension(".sqlite").string()), shell_word(path)));
}

}  // namespace unstall
