#pragma once

#include <string>
#include <string_view>

#include "base/units.h"

namespace unstall {

/// Throws InputError, which gives the cause but not the path.
std::string read_file(const std::string& path, Bytes most);

/// A regular file is replaced only once the new one is whole. Throws UsageError.
void write_file(const std::string& path, std::string_view contents);

/// Throws UsageError, with the cause that errno gives.
[[noreturn]] void fail_to_write(const std::string& path);

/// For failing before long work, and not after it. Changes nothing. Throws UsageError.
void require_writable(const std::string& path);

/// A name beside `path` to build its replacement under, which is removed unless it is committed. For a pipe or a device
/// it is `path` itself.
class Replacement {
 public:
  explicit Replacement(const std::string& path);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  const std::string& draft() const { return draft_; }

  /// Throws UsageError.
  void commit() const;

 private:
  std::string path_;
  std::string draft_;
};

}  // namespace unstall
