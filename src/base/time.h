#pragma once

#include <cstdint>
#include <ctime>

namespace unstall {

using Nanos = std::int64_t;

constexpr Nanos kMicrosecond = 1'000;
constexpr Nanos kMillisecond = 1'000'000;
constexpr Nanos kSecond = 1'000'000'000;

constexpr double to_ms(Nanos time) { return static_cast<double>(time) / 1e6; }
constexpr Nanos scaled(Nanos time, double factor) { return static_cast<Nanos>(static_cast<double>(time) * factor); }

/// `part / whole`, or 0 where the whole is not positive.
template <class Part, class Whole>
constexpr double ratio(Part part, Whole whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0.0;
}

/// The clock of every recorded event. All processes of a host share it.
inline Nanos read_clock(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace unstall
