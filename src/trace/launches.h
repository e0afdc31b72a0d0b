#pragma once

#include <vector>

#include "trace/trace.h"

namespace unstall {

/// For each row of `process.work`, the index of the call that submitted it, or kNone.
std::vector<std::uint32_t> find_launches(const Process& process);

}  // namespace unstall
