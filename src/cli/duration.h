#pragma once

#include <optional>
#include <string_view>

#include "trace/events.h"

namespace unstall {

/// "90", "1.5s", "250ms", "40us", "2m", "1h". A bare number is in `unit`. Empty unless it is from zero to a year.
std::optional<Nanos> parse_duration(std::string_view text, Nanos unit);

}  // namespace unstall
