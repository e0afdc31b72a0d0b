#pragma once

#include "import/source.h"
#include "trace/trace.h"

namespace unstall {

/// Adds the one process of a Kineto (torch.profiler) JSON trace to `trace`. It streams: only one event is held as
/// text. Throws InputError where the input is no trace, or is past a limit.
void read_kineto(Input& input, Trace& trace);

}  // namespace unstall
