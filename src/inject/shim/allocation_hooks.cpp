// cuMemAlloc, its stream-ordered kin, and their frees.
#include "inject/shim/callers.h"
#include "inject/shim/hooks.h"

namespace unstall::shim {
namespace {

constexpr Bytes kPitchAlignment = 512;  // as the driver's own

/// Memory that a communication library will share stays with the driver, where every kind of handle works for it.
CUresult allocate_fixed(Call& call, Spilling& state, const spill::Context& context, Bytes bytes) {
  state.store.make_way(context.device, bytes);
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) state.count_fixed(*call.argument<CUdeviceptr*>(0), {context, bytes});
  return result;
}

/// Every allocating function gives the address through its first argument.
CUresult allocate(Call& call, Bytes bytes) {
  Spilling* state = spilling();
  const spill::Context context = state == nullptr ? spill::Context() : state->contexts.current();
  auto* address = call.argument<CUdeviceptr*>(0);
  if (context.handle == nullptr || bytes == 0 || address == nullptr) return call.forward();
  const Caller caller = identify_caller();
  const std::lock_guard lock(state->mutex);
  const driver::BesideCaptures beside(state->cuda);
  if (state->store.open(context.device) == nullptr) return call.forward();
  if (caller == Caller::communicator) return allocate_fixed(call, *state, context, bytes);
  if (should_ask_for_cache_flush(*state, caller, context.device, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  const spill::Heap::Block* block = state->heap.allocate(context, bytes);
  if (block == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  if (caller == Caller::torch_cache && state->store.any_outside()) state->tensors.listen();
  *address = block->address;
  return CUDA_SUCCESS;
}

CUresult allocate_plain(Call& call) { return allocate(call, call.argument<std::size_t>(1)); }

CUresult allocate_pitched(Call& call) {
  auto* pitch = call.argument<std::size_t*>(1);
  const auto width = call.argument<std::size_t>(2);
  const auto height = call.argument<std::size_t>(3);
  const auto element = call.argument<unsigned>(4);
  if (pitch == nullptr || width > UINT32_MAX || height > INT32_MAX || (element != 4 && element != 8 && element != 16))
    return call.forward();
  *pitch = round_up(width, kPitchAlignment);
  return allocate(call, *pitch * height);
}

bool is_capturing(Spilling& state, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return state.standstill.captures().any_open() &&
         (state.cuda.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE);
}

/// A captured allocation belongs to its graph, and stays with the driver.
CUresult allocate_on(Call& call, CUmemoryPool pool, CUstream stream) {
  Spilling* state = spilling();
  const spill::Context context = state == nullptr ? spill::Context() : state->contexts.current();
  auto* address = call.argument<CUdeviceptr*>(0);
  const auto bytes = call.argument<std::size_t>(1);
  if (context.handle == nullptr || bytes == 0 || address == nullptr) return call.forward();
  std::unique_lock lock(state->mutex);
  const driver::BesideCaptures beside(state->cuda);
  if (pool == nullptr) state->cuda.cuDeviceGetMemPool(&pool, context.device);
  CUcontext owner = nullptr;
  if (is_capturing(*state, stream) || state->device_of(pool) != context.device ||
      state->cuda.cuStreamGetCtx(stream, &owner) != CUDA_SUCCESS || owner != context.handle ||
      state->store.open(context.device) == nullptr) {
    lock.unlock();
    return call.forward();
  }
  const spill::Heap::Block* block = state->heap.allocate_on(stream, context, bytes, pool);
  if (block == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = block->address;
  return CUDA_SUCCESS;
}

CUresult allocate_async(Call& call) { return allocate_on(call, nullptr, call.stream(2)); }

CUresult allocate_from_pool(Call& call) {
  auto* pool = call.argument<CUmemoryPool>(2);
  return pool == nullptr ? call.forward() : allocate_on(call, pool, call.stream(3));
}

/// Like the driver's, it waits for the work of every context that can reach the block.
CUresult wait_and_destroy(Spilling& state, std::unique_lock<UncancellableMutex>& lock, spill::Heap::Block block) {
  state.overlap.before_waiting_to_free(block.address);
  const std::optional<CUresult> waited = wait_for_work(state, lock, state.heap.contexts_that_reach(block));
  const spill::Heap::Block* still = state.heap.find(block.address);
  if (still == nullptr || still->serial != block.serial) return CUDA_ERROR_INVALID_VALUE;
  state.ipc.withdraw(block.address);
  if (waited == CUDA_SUCCESS) {
    state.heap.destroy(block.address);
  } else {
    state.heap.retire(block.address, std::nullopt);
  }
  return waited.value_or(CUDA_SUCCESS);
}

CUresult free_on(Call& call, std::optional<CUstream> stream) {
  Spilling* state = spilling();
  if (state == nullptr) return call.forward();
  const auto address = call.argument<CUdeviceptr>(0);
  std::unique_lock lock(state->mutex);
  const spill::Heap::Block* block = state->heap.find(address);
  if (block == nullptr) {
    state->uncount_fixed(address);
    lock.unlock();
    return call.forward();
  }
  const driver::BesideCaptures beside(state->cuda);
  if (block->address != address || (stream && is_capturing(*state, *stream))) return CUDA_ERROR_INVALID_VALUE;
  if (!stream) return wait_and_destroy(*state, lock, *block);
  state->ipc.withdraw(address);
  state->heap.retire(address, state->overlap.touch(address) ? std::nullopt : stream);
  return CUDA_SUCCESS;
}

CUresult free_plain(Call& call) { return free_on(call, std::nullopt); }
CUresult free_async(Call& call) { return free_on(call, call.stream(1)); }

}  // namespace

std::optional<CUresult> wait_for_work(Spilling& state, std::unique_lock<UncancellableMutex>& lock,
                                      const std::vector<spill::Context>& contexts) {
  if (state.standstill.captures().any_open()) {
    state.standstill.captures().warn_if_abandoned();
    return std::nullopt;
  }
  std::vector<CUevent> events;
  CUresult result = CUDA_SUCCESS;
  for (const spill::Context& context : contexts) {
    const driver::InContext entered(state.cuda, context.handle);
    CUevent done = nullptr;
    if (state.cuda.cuEventCreate(&done, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) break;
    events.push_back(done);
    if (result == CUDA_SUCCESS) result = state.cuda.cuCtxRecordEvent(context.handle, done);
  }
  const bool complete = events.size() == contexts.size();
  lock.unlock();
  {
    const Uncancellable uncancellable;
    for (CUevent done : events) {
      if (complete && result == CUDA_SUCCESS) result = state.cuda.cuEventSynchronize(done);
      state.cuda.cuEventDestroy(done);
    }
  }
  lock.lock();
  return complete ? std::optional(result) : std::nullopt;
}

Handler allocation_hook(std::string_view name) {
  return find_in({{"cuMemAlloc", allocate_plain},
                  {"cuMemAllocPitch", allocate_pitched},
                  {"cuMemAllocAsync", allocate_async},
                  {"cuMemAllocFromPoolAsync", allocate_from_pool},
                  {"cuMemFree", free_plain},
                  {"cuMemFreeAsync", free_async}},
                 name);
}

}  // namespace unstall::shim
