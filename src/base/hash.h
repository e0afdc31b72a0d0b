#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace unstall {

/// Traces and plans store results of these, so they must not change.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ (hash >> 29U);
}

inline std::uint64_t digest_of(std::string_view bytes) {
  std::uint64_t digest = mix(1, bytes.size());
  for (std::size_t at = 0; at < bytes.size(); at += sizeof digest) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min(sizeof word, bytes.size() - at));
    digest = mix(digest, word);
  }
  return digest;
}

}  // namespace unstall
