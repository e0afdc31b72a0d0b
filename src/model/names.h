// What can be told from names. The words here are those of NVIDIA's libraries and of the frameworks.
#pragma once

#include <string>
#include <string_view>

#include "trace/trace.h"

namespace unstall {

/// Without return type, namespaces, template arguments and parameters: `void ns::f<int>(int*)` gives `f`.
std::string function_name(std::string_view name);

/// The function's name and, for a framework's generic kernel, what it applies: `elementwise_kernel<MulFunctor>`.
std::string short_kernel_name(std::string_view name);

/// Gives copies and memsets a name where the trace has none.
std::string work_name(const Process& process, const Work& work);

bool is_collective(std::string_view kernel);

/// Matrix, convolution, attention and communication kernels: tuned by their authors, and no compiler fuses them.
bool is_tuned_kernel(std::string_view kernel);

/// Any kernel whose launch shape and resources the user cannot change.
bool is_library_kernel(std::string_view kernel);

/// A framework's kernel that passes over its data once, so that fusing saves its memory traffic too.
bool is_pointwise_kernel(std::string_view kernel);

/// Drops the bookkeeping that PyTorch appends to NVTX names, as in `aten::mul, seq = 7`.
std::string_view plain_range_name(std::string_view name);

/// `step 12` and `step 13` both give `step`.
std::string range_family(std::string_view name);

bool sounds_like_step(std::string_view range);
bool sounds_like_waiting(std::string_view path);
bool sounds_like_loading(std::string_view path);

/// Whether a stack frame is the user's own code.
bool is_user_frame(const Process& process, const Frame& frame);

}  // namespace unstall
