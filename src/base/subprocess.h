#pragma once

#include <optional>
#include <string>
#include <vector>

namespace unstall {

struct Finished {
  int status = 0;      // as a shell gives it
  std::string output;  // the start of stdout and stderr together

  /// The last that is not blank.
  std::string last_line() const;
};

/// Runs a helper from the PATH, with no input. Empty where it cannot be started.
std::optional<Finished> run_helper(std::vector<std::string> words);

/// Pointers into `words`, ending in null, as exec takes them.
std::vector<char*> pointers_to(std::vector<std::string>& words);

}  // namespace unstall
