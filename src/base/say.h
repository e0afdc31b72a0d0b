#pragma once

#include <string_view>

namespace unstall {

/// "unstall: MESSAGE" on stderr, made safe for a terminal. It is one write, and leaves the program's stdio alone.
void say(std::string_view message);

}  // namespace unstall
