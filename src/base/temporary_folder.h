#pragma once

#include <cstring>
#include <filesystem>

#include "base/errors.h"

namespace unstall {

class TemporaryFolder {
 public:
  /// Throws InputError.
  TemporaryFolder() {
    std::error_code ignored;
    path_ = (std::filesystem::temp_directory_path(ignored) / "unstall-XXXXXX").string();
    if (mkdtemp(path_.data()) == nullptr) throw InputError("cannot create " + path_ + ": " + std::strerror(errno));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace unstall
