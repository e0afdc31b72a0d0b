// Each group gives its handler for a function, or null. Names come without version or stream suffix.
#pragma once

#include <string_view>

#include "inject/shim/call.h"
#include "inject/shim/process.h"

namespace unstall::shim {

Handler allocation_hook(std::string_view name);
Handler code_hook(std::string_view name);
Handler context_hook(std::string_view name);
Handler copy_hook(std::string_view name);
Handler graph_hook(std::string_view name);
Handler ipc_hook(std::string_view name);
Handler launch_hook(std::string_view name);
Handler mapping_hook(std::string_view name);
Handler pool_hook(std::string_view name);
Handler query_hook(std::string_view name);
Handler stream_hook(std::string_view name);

using HookTable = std::initializer_list<std::pair<std::string_view, Handler>>;

inline Handler find_in(HookTable table, std::string_view name) {
  for (const auto& [each, handler] : table) {
    if (each == name) return handler;
  }
  return nullptr;
}

/// Runs `Body` under the manager's lock, so no memory moves meanwhile. It must not wait for the GPU without a limit.
template <CUresult (*Body)(Call&, Spilling&)>
CUresult locked(Call& call) {
  Spilling* state = spilling();
  if (state == nullptr) return call.forward();
  const std::lock_guard lock(state->mutex);
  return Body(call, *state);
}

/// The driver needs VRAM of its own for code, local memory, graphs and arrays. Where it finds none, some is vacated.
CUresult retry_with_more_vram(auto attempt) {
  constexpr int kMostTries = 16;
  for (int tries = 1;; ++tries) {
    const CUresult result = attempt();
    if (result != CUDA_ERROR_OUT_OF_MEMORY || tries == kMostTries || !yield_vram_to_driver()) [[likely]]
      return result;
  }
}

inline CUresult forward_through_barrier(Call& call, Spilling& state) {
  return retry_with_more_vram([&] {
    const spill::Barrier::Pass pass(state.standstill.barrier());
    return call.forward();
  });
}

/// The handler for a function that only must not run while memory moves.
CUresult pass_barrier(Call& call);

/// The same for one that may write memory which its arguments do not plainly name.
CUresult submit_unseen(Call& call);

/// Waits for all work so far in these contexts, and releases the manager's lock meanwhile. Empty where that cannot be
/// done, as during a capture.
std::optional<CUresult> wait_for_work(Spilling& state, std::unique_lock<UncancellableMutex>& lock,
                                      const std::vector<spill::Context>& contexts);

}  // namespace unstall::shim
