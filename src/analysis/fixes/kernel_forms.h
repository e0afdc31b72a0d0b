// The fixes that have a library choose other kernels. Each only says which changes apply to which work; a kernel's time
// follows from all its changes together, so their order does not matter.
#pragma once

#include "analysis/fixes/editor.h"
#include "analysis/workload/workload.h"

namespace unstall {

enum Form : std::uint8_t { kInTf32 = 1, kInHalf = 2, kInChannelsLast = 4, kPadded = 8, kFusedAttention = 16 };

/// Adds `form` to the selected work that `applies` accepts, and gives how many that is.
std::size_t change_kernels(Editor& editor, Form form, bool (*applies)(const Workload& workload, const GpuOp& op));

/// In nanoseconds; 0 where the kernel no longer runs.
double modelled_time(const Model& model, const Workload& workload, const GpuOp& op, unsigned forms);

/// What each fix would change. Its rule counts the same kernels.
bool gains_from_tf32(const Workload& workload, const GpuOp& op);
bool gains_from_half(const Workload& workload, const GpuOp& op);
bool depends_on_layout(const Workload& workload, const GpuOp& op);
bool gains_from_padding(const Workload& workload, const GpuOp& op);

/// A product or an attention kernel that gains from half precision.
bool is_wide_product(const Workload& workload, const GpuOp& op);

}  // namespace unstall
