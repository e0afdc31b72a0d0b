#include "import/limits.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/errors.h"

namespace unstall {
namespace {

std::size_t machine_memory() {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (std::size_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace

void check_memory_budget(std::size_t bytes) {
  static const std::size_t budget = machine_memory() / 3;
  if (bytes <= budget) return;
  throw InputError("its events need more than " + std::to_string(budget >> 20U) +
                   " MiB, a third of this machine's memory; record a shorter window, or read it on a larger machine");
}

}  // namespace unstall
