#pragma once

#include <stdexcept>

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

}  // namespace unstall
