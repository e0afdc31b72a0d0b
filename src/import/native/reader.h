#pragma once

#include "import/source.h"
#include "trace/trace.h"

namespace unstall {

/// The setting that holds a process's writer id, which is the same in a part and in the file that it is joined to.
constexpr std::string_view kWriterSetting = "writer";

/// Adds the processes of a .unstall file to `trace`. Throws InputError.
void read_native(Input& input, Trace& trace);

}  // namespace unstall
