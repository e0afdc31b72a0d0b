#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/say.h"
#include "import/load.h"

namespace unstall {

/// Throws std::system_error where the text cannot be written.
void print_result(std::string_view text);

void say_warnings(const Warnings& warnings);

/// Draws a progress bar on stderr if that is a terminal and the read is long.
Trace load_with_progress(const std::vector<std::string>& paths, LoadOptions options);

}  // namespace unstall
