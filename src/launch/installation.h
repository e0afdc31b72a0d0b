#pragma once

#include <filesystem>

namespace unstall {

/// An injected library, which lies in lib/unstall beside the program's bin wherever that is installed.
inline std::string injected_library(const std::string& name) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() / "lib/unstall" / name;
}

}  // namespace unstall
