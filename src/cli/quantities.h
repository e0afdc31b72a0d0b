#pragma once

#include <optional>
#include <string_view>

#include "base/units.h"

namespace unstall {

/// "90", "1.5s", "250ms", "40us", "2m", "1h". A bare number is in `unit`. Empty unless it is from zero to a year.
std::optional<Nanos> parse_duration(std::string_view text, Nanos unit);

/// "6G", "1.5g", "512MiB", "4096": powers of 1024. Empty unless it is from zero to a pebibyte.
std::optional<Bytes> parse_size(std::string_view text);

}  // namespace unstall
