// Quantities as people read them, with about three digits.
#pragma once

#include <string>
#include <string_view>

#include "trace/events.h"

namespace unstall {

std::string time_text(Nanos time);
std::string bytes_text(double bytes);
std::string percent_text(double share);

/// "1 launch", "2.5 launches", "240 launches"
std::string count_text(double count, std::string_view one, std::string_view many);

}  // namespace unstall
