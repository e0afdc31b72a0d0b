#pragma once

#include <cstddef>
#include <functional>

namespace unstall {

/// Calls `work(i)` for each i below `count`, on several cores. Rethrows an exception once all threads have ended.
void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace unstall
