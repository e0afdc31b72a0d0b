#pragma once

#include <functional>

namespace unstall {

/// Starts a detached thread that none of the program's signals reach. What `body` throws ends that thread alone.
void start_background_thread(const char* name, std::function<void()> body);

}  // namespace unstall
