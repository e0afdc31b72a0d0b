#pragma once

#include <stdexcept>
#include <string>

namespace unstall {

/// Input that cannot be read. The message names the cause and the place. Exit status 3.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A request that makes no sense. Exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// No driver, no card, or one that failed. Exit status 4.
class GpuError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A program that could not be started. The exit status is a shell's.
class CannotRun : public std::runtime_error {
 public:
  CannotRun(const std::string& message, bool not_found) : std::runtime_error(message), status(not_found ? 127 : 126) {}
  int status;
};

}  // namespace unstall
