// The program and the shared libraries that are mapped in this process. None of this takes the lock that dlopen holds
// while it runs constructors.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace unstall {

struct LoadedObject {
  std::string path;
  std::uintptr_t base = 0;
  std::vector<std::pair<std::uintptr_t, std::uintptr_t>> segments;  // the readable parts that come from its file

  bool holds(const void* address, std::size_t bytes) const;
};

std::vector<LoadedObject> loaded_objects();
std::optional<LoadedObject> object_at(const void* address);

/// 0 where there is no such file.
std::uint64_t size_of_file(const std::string& path);

}  // namespace unstall
