#include "analysis/classify/frames.h"

#include <cctype>

#include "base/text.h"
#include "trace/names.h"
#include "trace/notes.h"

namespace unstall {
namespace {

bool is_users_native_frame(const Process& process, const Frame& frame) {
  const std::string_view file = process.strings[frame.file];
  const std::string_view function = process.strings[frame.function];
  const std::string_view module = file_name(process.strings[frame.module]);
  return !function.empty() &&
         !starts_with_any(module,
                          {"libcuda",     "libcupti",   "libcublas",     "libcudnn", "libcufft", "libcusolver",
                           "libcusparse", "libcurand",  "libnv",         "libnccl",  "libc.so",  "libc10",
                           "libtorch",    "libstdc++",  "libpthread",    "libgomp",  "ld-",      "libunstall",
                           "libvulkan",   "libVkLayer", "libGLX_nvidia", "libwgpu",  "libffi",   "_cffi_backend"}) &&
         !starts_with_any(file, {"/usr/include/", "/usr/lib/"}) &&
         !contains_any(file, {"/include/cuda", "/include/cccl/", "/include/crt/", ".cudafe1."}) &&
         !starts_with_any(qualified_name(function),
                          {"_", "libcudart", "cudart::", "std::", "void std::", "thrust::", "cub::"}) &&
         !(function.starts_with("cuda") && function.size() > 4 &&
           std::isupper(static_cast<unsigned char>(function[4])) != 0 && file.empty()) &&
         !contains(function, "cudaLaunchKernel");
}

/// `file` starts at the package.
bool compiles(std::string_view file, std::string_view function) {
  return is_any(file, {"torch/_dynamo/symbolic_convert.py", "torch/_dynamo/output_graph.py",
                       "torch/_inductor/compile_fx.py", "torch/_inductor/codecache.py", "triton/compiler/compiler.py",
                       "jax/_src/compiler.py", "jax/_src/interpreters/mlir.py", "jax/_src/interpreters/partial_eval.py",
                       "cupy/cuda/compiler.py", "numba/core/compiler.py", "numba/cuda/compiler.py"}) ||
         (file == "torch/_dynamo/convert_frame.py" && contains(function, "compile")) ||
         (file == "jax/_src/interpreters/pxla.py" && contains_any(function, {"compil", "lower_"})) ||
         (file == "jax/_src/pjit.py" && contains_any(function, {"_infer_params", "_trace_for_jit", "_lower"})) ||
         (is_any(file, {"torch/_inductor/runtime/triton_heuristics.py", "triton/runtime/autotuner.py"}) &&
          contains_any(function, {"autotune_to_one_config", "precompile", "bench"}));
}

std::string_view own_name(std::string_view function) { return function.substr(function.rfind('.') + 1); }

bool only_passes_on(std::string_view file, std::string_view function) {
  const std::string_view own = own_name(function);
  return is_any(file, {"torch/nn/modules/module.py", "torch/nn/modules/container.py", "torch/_ops.py",
                       "torch/_jit_internal.py", "torch/_compile.py", "torch/utils/_contextlib.py",
                       "torch/utils/_device.py", "torch/overrides.py", "torch/autograd/function.py",
                       "torch/amp/autocast_mode.py", "jax/_src/traceback_util.py", "jax/_src/profiler.py",
                       "jax/_src/core.py", "jax/_src/pjit.py", "transformers/modeling_layers.py"}) ||
         starts_with_any(file, {"torch/_dynamo/", "torch/_functorch/", "torch/_library/", "triton/"}) ||
         is_any(own, {"wrapper", "wrapped", "wrapped_func", "wrap", "inner", "decorated", "decorate_context",
                      "_use_grad"}) ||
         own.starts_with('<');
}

}  // namespace

std::optional<std::string_view> path_in_packages(const Process& process, std::string_view file) {
  constexpr std::string_view kPackages = "-packages/";
  if (const std::size_t at = file.rfind(kPackages); at != std::string_view::npos)
    return file.substr(at + kPackages.size());
  for (std::string_view folders = process.setting(notes::kPackageFolders); !folders.empty();) {
    const std::string_view folder = folders.substr(0, folders.find(':'));
    if (!folder.empty() && file.starts_with(folder)) return file.substr(folder.size());
    folders.remove_prefix(std::min(folder.size() + 1, folders.size()));
  }
  return std::nullopt;
}

bool is_utility_file(const Process& process, std::string_view file) {
  file = path_in_packages(process, file).value_or(file);
  return starts_with_any(file, {"PIL/", "asyncio/", "concurrent/", "cv2/", "json/", "librosa/", "logging/",
                                "multiprocessing/", "numpy/", "pandas/", "scipy/", "sklearn/", "torchvision/io/",
                                "torchvision/transforms/", "torchvision/utils.py", "tqdm/"}) ||
         is_any(file, {"contextlib.py", "copy.py", "functools.py", "gzip.py", "pickle.py", "queue.py", "random.py",
                       "selectors.py", "socket.py", "threading.py", "typing.py"});
}

FrameKind kind_of_python_function(const Process& process, std::string_view file, std::string_view function) {
  // Inductor writes its graphs to files, and its kernels' launchers to strings.
  const bool generated =
      contains(file, "torchinductor_") || (file == "<string>" && is_any(function, {"launcher", "dynamic_func"}));
  if (generated) return FrameKind::generated;
  if (contains(file, "/unstall_hook/")) return FrameKind::dispatch;
  const std::optional<std::string_view> in_packages = path_in_packages(process, file);
  file = in_packages.value_or(file);
  // These files also hold the wrappers through which compiled code is called.
  const bool runs_compiled = is_any(own_name(function), {"run", "__call__", "_run_from_cache", "newFunction"}) ||
                             contains(function, "wrapper");
  if (compiles(file, function) && !runs_compiled) return FrameKind::compiler;
  if (starts_with_any(file, {"torch/_inductor/", "torch/_functorch/_aot_autograd/"})) return FrameKind::generated;
  const bool of_framework = starts_with_any(file, {"torch/", "jax/", "jaxlib/", "cupy/", "triton/"});
  const bool installed = of_framework || in_packages || contains_any(file, {"/lib/python3", "/lib64/python3"}) ||
                         (file.starts_with('<') && !starts_with_any(file, {"<string>", "<stdin>", "<ipython"}));
  if (!installed) return FrameKind::user;
  if (file.starts_with("<frozen") || only_passes_on(file, function)) return FrameKind::dispatch;
  return of_framework ? FrameKind::framework : FrameKind::library;
}

FrameKind kind_of_frame(const Process& process, const Frame& frame) {
  if (frame.module == 0)
    return kind_of_python_function(process, process.strings[frame.file], process.strings[frame.function]);
  return is_users_native_frame(process, frame) ? FrameKind::user : FrameKind::native;
}

}  // namespace unstall
