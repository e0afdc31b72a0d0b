#include "model/names.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace unstall {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// The name up to its parameters, without what stands in angle brackets.
std::string qualified_name(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  std::string plain;
  int depth = 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (name.substr(i).starts_with(kAnonymous)) {
      i += kAnonymous.size() - 1;
    } else if (name[i] == '<' || (name[i] == '>' && depth > 0)) {
      depth += name[i] == '<' ? 1 : -1;
    } else if (depth == 0 && name[i] == '(') {
      break;
    } else if (depth == 0) {
      plain += name[i];
    }
  }
  return plain;
}

/// The innermost plain identifier of a mangled name: `_ZN2ns1fIiEEvv` gives `f`.
std::string_view mangled_identifier(std::string_view name) {
  const bool nested = name.starts_with("_ZN");
  std::string_view identifier = name;
  for (name.remove_prefix(nested ? 3 : 2); !name.empty() && (name.front() == 'L' || is_digit(name.front()));) {
    std::size_t length = 0;
    name.remove_prefix(name.front() == 'L' ? 1 : 0);
    for (; !name.empty() && is_digit(name.front()) && length < name.size(); name.remove_prefix(1))
      length = length * 10 + static_cast<std::size_t>(name.front() - '0');
    if (length == 0 || length > name.size()) break;
    identifier = name.substr(0, length);
    name.remove_prefix(nested ? length : name.size());
  }
  return identifier;
}

/// The first word among the template arguments that names an operation.
std::string_view applied_operation(std::string_view arguments) {
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const std::size_t begin = at;
    while (at < arguments.size() && is_word_character(arguments[at])) ++at;
    const std::string_view word = arguments.substr(begin, at - begin);
    const bool wrapper = starts_with_any(word, {"gpu_kernel", "ReduceOp", "func_wrapper", "TensorList"}) ||
                         contains_any(word, {"naryFunctor", "naryOp"});
    if (!wrapper && contains_any(word, {"Functor", "functor", "_kernel", "Kernel", "Ops", "launch_", "cutlass_"}))
      return word;
  }
  return {};
}

}  // namespace

std::string function_name(std::string_view name) {
  if (name.starts_with("_Z")) return std::string(mangled_identifier(name));
  std::string plain = qualified_name(name);
  while (plain.ends_with(' ')) plain.pop_back();
  if (const std::size_t cut = plain.rfind("::"); cut != std::string::npos) plain.erase(0, cut + 2);
  if (plain.starts_with("void ") || (contains(name, ">(") && contains(plain, " ")))
    plain.erase(0, plain.rfind(' ') + 1);
  return plain.empty() ? std::string(name) : plain;
}

std::string short_kernel_name(std::string_view name) {
  std::string plain = function_name(name);
  const std::size_t arguments = name.find(plain + '<');
  if (arguments == std::string_view::npos || !contains_any(name.substr(0, arguments), {"at::", "cutlass::"}))
    return plain;
  const std::string_view operation = applied_operation(name.substr(arguments + plain.size()));
  return operation.empty() ? plain : plain.append("<").append(operation).append(">");
}

std::string work_name(const Process& process, const Work& work) {
  if (work.name != 0) return std::string(process.strings[work.name]);
  if (work.kind == WorkKind::memset) return "Memset";
  if (work.kind != WorkKind::copy) return "(unnamed kernel)";
  switch (work.direction) {
    case Direction::to_device: return "Memcpy HtoD";
    case Direction::to_host: return "Memcpy DtoH";
    case Direction::on_device: return "Memcpy DtoD";
    default: return "Memcpy";
  }
}

bool is_collective(std::string_view kernel) {
  return contains_any(qualified_name(kernel), {"nccl", "rccl", "msccl", "nvshmem", "cross_device_reduce"});
}

bool is_tuned_kernel(std::string_view kernel) {
  const std::string name = lowercase(qualified_name(kernel));
  const bool by_architecture =
      starts_with_any(name, {"sm5", "sm6", "sm7", "sm8", "sm9", "sm1", "maxwell_", "pascal_", "volta_", "turing_",
                             "ampere_", "hopper_", "cijk_", "igemm_", "trt_"});
  const bool matrix =
      contains_any(name, {"nvjet", "xmma", "gemmsn_", "gemmk1", "gemm_largek", "gemv2", "gemvx", "gemvnsp", "magma_",
                          "cusparse", "cusolver", "ck::", "ck_tile::", "triton_tem_"});
  const bool convolution =
      contains_any(name, {"miopen", "implicit_convolve", "explicit_convolve", "precomputed_convolve", "convolve_common",
                          "winograd", "wgrad_", "dgrad_", "wgrad2d_", "dgrad2d_", "_c1_k1_", "conv2d_grouped_direct",
                          "regular_fft", "vector_fft", "fft2d_"});
  const bool attention =
      contains_any(name, {"flash_fwd", "flash_bwd", "flash::", "flashinfer", "fmha", "paged_attention"});
  return by_architecture || matrix || convolution || attention || is_collective(kernel) ||
         contains_any(kernel, {"cublas", "cutlass", "cudnn", "cute::", "tensorrt"});
}

bool is_pointwise_kernel(std::string_view kernel) {
  const std::string name = qualified_name(kernel);
  return (contains(name, "at::") && contains_any(name, {"elementwise", "batch_norm_transform", "CatArray"})) ||
         starts_with_any(name, {"cupy_", "triton_poi_"});
}

bool is_library_kernel(std::string_view kernel) {
  const std::string name = " " + qualified_name(kernel);
  return is_tuned_kernel(kernel) || contains_any(kernel, {"at::", "c10::", "caffe2::", "Eigen::", "tensorflow::"}) ||
         contains_any(name, {"cub::", "thrust::", " cupy_", " triton_", "_fusion", " wrapped_", "fbgemm", "onnxruntime",
                             "vllm::", "transformer_engine", "softmax_warp_", "cunn_", "multi_tensor_apply"});
}

std::string_view plain_range_name(std::string_view name) {
  return name.substr(0, std::min({name.find(", seq = "), name.find(", op_id = "), name.find(", sizes = ")}));
}

std::string range_family(std::string_view name) {
  std::string family;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (!is_digit(name[i])) {
      family += name[i];
      continue;
    }
    while (!family.empty() && contains(" _#:=-./", family.substr(family.size() - 1))) family.pop_back();
  }
  return family.empty() ? "(number)" : family;
}

bool sounds_like_step(std::string_view range) {
  const std::string name = lowercase(range);
  return contains_any(name, {"step", "iter", "frame", "batch"}) && !sounds_like_loading(name) &&
         !sounds_like_waiting(name) && !contains_any(name, {"optim", "norm", "sched"});
}

bool sounds_like_waiting(std::string_view path) {
  const std::string name = lowercase(path);
  if (contains(name, "dataloader")) return false;
  return contains_any(name, {"vsync", "swapbuffers", "swap_buffers", "queuepresent", "frame_limit", "pacing",
                             "_run_once", "serve_forever", "zmq", "socket.accept", "clock.tick"}) ||
         (contains_any(name, {"wait", "idle", "sleep_until"}) &&
          contains_any(name, {"frame", "request", "client", "tick", "deadline"})) ||
         name.ends_with("idle");
}

bool sounds_like_loading(std::string_view path) {
  const std::string name = lowercase(path);
  return contains_any(name, {"dataloader", "dataset", "data_load", "dataload", " load", "preprocess", "collate",
                             "augment", "get_batch", "next_batch"}) ||
         starts_with_any(name, {"load", "data"});
}

bool is_user_frame(const Process& process, const Frame& frame) {
  const std::string_view file = process.strings[frame.file];
  const std::string_view function = process.strings[frame.function];
  if (frame.module == 0) {
    return !contains_any(file, {"-packages/", "/lib/python3", "/lib64/python3", "/torchinductor_"}) &&
           (!file.starts_with('<') || starts_with_any(file, {"<string>", "<stdin>", "<ipython"}));
  }
  const std::string_view module = file_name(process.strings[frame.module]);
  return !function.empty() &&
         !starts_with_any(module, {"libcuda", "libcupti", "libcublas", "libcudnn", "libcufft", "libcusolver",
                                   "libcusparse", "libcurand", "libnv", "libnccl", "libc.so", "libc10", "libtorch",
                                   "libstdc++", "libpthread", "libgomp", "ld-", "libunstall"}) &&
         !starts_with_any(file, {"/usr/include/", "/usr/lib/"}) &&
         !contains_any(file, {"/include/cuda", "/include/cccl/", "/include/crt/", ".cudafe1."}) &&
         !starts_with_any(qualified_name(function),
                          {"_", "libcudart", "cudart::", "std::", "void std::", "thrust::", "cub::"}) &&
         !(function.starts_with("cuda") && function.size() > 4 &&
           std::isupper(static_cast<unsigned char>(function[4])) != 0 && file.empty()) &&
         !contains(function, "cudaLaunchKernel");
}

}  // namespace unstall
