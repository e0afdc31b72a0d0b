#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace unstall {

struct Warning {
  std::string code;
  std::uint64_t count = 0;
  std::string message;
};

/// Counts whatever was dropped, repaired or assumed. A code keeps the first message that it was given.
class Warnings {
 public:
  void add(std::string_view code, std::string_view message, std::uint64_t count = 1) {
    if (count == 0) return;
    for (Warning& warning : list_) {
      if (warning.code == code) {
        warning.count += count;
        return;
      }
    }
    list_.push_back({std::string(code), count, std::string(message)});
  }

  void merge(const Warnings& other) {
    for (const Warning& warning : other.list_) add(warning.code, warning.message, warning.count);
  }

  void remove(std::string_view code) {
    std::erase_if(list_, [&](const Warning& warning) { return warning.code == code; });
  }

  std::uint64_t count(std::string_view code) const {
    for (const Warning& warning : list_) {
      if (warning.code == code) return warning.count;
    }
    return 0;
  }

  const std::vector<Warning>& list() const { return list_; }

 private:
  std::vector<Warning> list_;
};

}  // namespace unstall
