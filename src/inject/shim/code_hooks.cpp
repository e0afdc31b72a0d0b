// Loading and unloading code, and the limits for its stack and heap.
#include "cuda/code_image.h"
#include "inject/shim/hooks.h"

namespace unstall::shim {
namespace {

CUresult forward_with_vram(Call& call) {
  return retry_with_more_vram([&] { return call.forward(); });
}

/// Every loading function takes the place for the handle, then the image.
CUresult load(Call& call, bool for_context, bool plain) {
  Process* state = process();
  auto** handle = call.argument<void**>(0);
  const auto* image = call.argument<const void*>(1);
  const bool has_plan = state != nullptr && state->plan_loader && handle != nullptr && image != nullptr;
  if (void* ready = has_plan && plain ? state->plan_loader->claim(image, for_context) : nullptr) {
    *handle = ready;
    return CUDA_SUCCESS;
  }
  if (has_plan && !plain) ++state->entry.prewarm.unplanned;
  const CUresult result = forward_with_vram(call);
  if (has_plan && result == CUDA_SUCCESS) state->plan_loader->adopt(*handle, for_context);
  return result;
}

CUresult load_library(Call& call) {
  return load(call, false,
              driver::are_options_plain(call.argument<unsigned>(4), call.argument<const CUlibraryOption*>(5),
                                        call.argument<void**>(6), call.argument<unsigned>(7)));
}

CUresult load_module(Call& call) { return load(call, true, true); }
CUresult load_module_with_options(Call& call) { return load(call, true, call.argument<unsigned>(2) == 0); }

CUresult unload(Call& call) {
  Process* state = process();
  // Code that the plan's thread is stuck in stays loaded, which costs only its memory.
  if (state != nullptr && state->plan_loader && !state->plan_loader->forget_code(call.argument<void*>(0)))
    return CUDA_SUCCESS;
  // Before, since another thread may get one of its handles at once; after, since a launch may be under way.
  const auto forget_code = [&] {
    if (state == nullptr || !state->spilling) return;
    const std::lock_guard lock(state->spilling->mutex);
    state->spilling->forget_code();
  };
  forget_code();
  const CUresult result = call.forward();
  forget_code();
  return result;
}

}  // namespace

Handler code_hook(std::string_view name) {
  return find_in({{"cuLibraryLoadData", load_library},
                  {"cuModuleLoadData", load_module},
                  {"cuModuleLoadFatBinary", load_module},
                  {"cuModuleLoadDataEx", load_module_with_options},
                  {"cuModuleLoad", forward_with_vram},
                  {"cuLibraryLoadFromFile", forward_with_vram},
                  {"cuCtxSetLimit", forward_with_vram},
                  {"cuLibraryUnload", unload},
                  {"cuModuleUnload", unload}},
                 name);
}

}  // namespace unstall::shim
