#pragma once

#include <cstdint>

namespace unstall {

/// Plans store results of this, so it must not change.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ (hash >> 29U);
}

}  // namespace unstall
