#pragma once

#include <string>
#include <vector>

namespace unstall {

/// What can be typed after `unstall NAME`.
struct CommandWords {
  struct Option {
    std::string name;  // with its dashes
    bool takes_value = false;
    std::vector<std::string> values;  // none stands for files
  };

  std::string name;
  std::vector<Option> options;
  std::vector<std::string> words;  // likewise
};

/// A script for "bash", "zsh" or "fish".
std::string completion_script(const std::string& shell, const std::vector<CommandWords>& commands);

}  // namespace unstall
