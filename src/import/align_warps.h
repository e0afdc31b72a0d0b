#pragma once

#include "trace/trace.h"

namespace unstall {

/// Moves warp samples onto the kernels' clock, by where warps are active while kernels run. Samples that no shift
/// explains are dropped, since the counters also see other processes. Work and samples must be sorted by start.
void align_warps(Process& process, Warnings& warnings);

}  // namespace unstall
