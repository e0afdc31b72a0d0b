#pragma once

#include <string_view>

#include "trace/events.h"

namespace unstall {

/// Drops version and per-thread-stream suffixes: `cudaLaunchKernel_ptsz_v7000` gives `cudaLaunchKernel`.
std::string_view plain_call_name(std::string_view name);

/// What a call of the CUDA runtime, the CUDA driver or HIP does.
CallKind classify_call(std::string_view name);

/// From CUPTI's CUpti_ActivityMemcpyKind, which Nsight Systems stores too, with three more for unified memory.
Direction direction_of_copy_kind(std::int64_t kind);

/// Whether an NVTX domain belongs to a library, whose ranges are operators and not the user's own scopes.
bool is_library_domain(std::string_view domain);

/// From the name that Kineto and Nsight Systems give one of CUPTI's overhead records.
OverheadKind overhead_kind(std::string_view name);

}  // namespace unstall
