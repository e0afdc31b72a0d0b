// Whose code a stack frame is.
#pragma once

#include <optional>

#include "trace/trace.h"

namespace unstall {

enum class FrameKind : std::uint8_t {
  user,
  library,    // a function of an installed package that does something, as torchvision's or transformers' do
  framework,  // the operators and layers of PyTorch, JAX or CuPy themselves
  dispatch,   // only passes a call on
  generated,  // what a compiler wrote, and its wrappers: their caller is what can be changed
  compiler,
  native,  // compiled code that is not the user's
};

FrameKind kind_of_frame(const Process& process, const Frame& frame);

/// A Python file's path from its package on, or nothing where it is not in a folder of installed packages.
std::optional<std::string_view> path_in_packages(const Process& process, std::string_view file);

/// Of a well-known package that holds no model, so that its caller is the place to edit. torch.profiler gives a path
/// from its package on, and then only the name can tell.
bool is_utility_file(const Process& process, std::string_view file);

/// Of a Python function. `file` may be whole, or start at its package, as torch.profiler gives it.
FrameKind kind_of_python_function(const Process& process, std::string_view file, std::string_view function);

inline bool is_user_frame(const Process& process, const Frame& frame) {
  return kind_of_frame(process, frame) == FrameKind::user;
}

}  // namespace unstall
