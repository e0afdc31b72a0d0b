#include "inject/common/process_facts.h"

#include <glob.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <sstream>

#include "base/time.h"
#include "trace/notes.h"

namespace unstall::recorder {
namespace {

void note_first_number(EventLog& log, std::string_view key, std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const char* value = getenv(variable)) return log.note(key, std::to_string(std::strtol(value, nullptr, 10)));
  }
}

void note_package_folders(EventLog& log) {
  std::istringstream search_path(getenv("PYTHONPATH") == nullptr ? "" : getenv("PYTHONPATH"));
  std::string folders;
  for (std::string folder; std::getline(search_path, folder, ':');) {
    std::error_code ignored;
    const std::filesystem::path whole = (std::filesystem::absolute(folder, ignored) / "").lexically_normal();
    glob_t records{};
    if (!folder.empty() && glob((whole / "*.dist-info").c_str(), GLOB_NOSORT, nullptr, &records) == 0)
      folders += whole.string() + ':';
    globfree(&records);
  }
  if (!folders.empty()) log.note(notes::kPackageFolders, folders);
}

}  // namespace

void log_process_facts(EventLog& log) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  log.note("pid", std::to_string(getpid()));
  log.note("parent", std::to_string(getppid()));
  log.note("host", host.data());
  log.note("program", program_invocation_short_name);
  log.note("clock_offset", std::to_string(read_clock(CLOCK_REALTIME) - read_clock()));
  note_first_number(log, "rank", {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"});
  note_first_number(log, "world_size", {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"});
  note_package_folders(log);
  for (const char* variable : {"CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_MODULE_LOADING", "CUDA_LAUNCH_BLOCKING"}) {
    if (const char* value = getenv(variable)) log.note(variable, value);
  }
}

}  // namespace unstall::recorder
