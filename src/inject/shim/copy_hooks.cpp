// Copies, fills, and whatever else touches memory or looks an address up without being a launch.
#include "base/text.h"
#include "inject/shim/hooks.h"

namespace unstall::shim {
namespace {

/// With no handle for host memory, and for memory that belongs to no context.
spill::Context owner_of(Spilling& state, CUdeviceptr address) {
  if (const spill::Heap::Block* block = state.heap.find(address)) return block->context;
  unsigned type = 0;
  spill::Context owner;
  const auto ask = [&](void* answer, CUpointer_attribute attribute) {
    return state.cuda.cuPointerGetAttribute(answer, attribute, address) == CUDA_SUCCESS;
  };
  const bool on_device = ask(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) && type == CU_MEMORYTYPE_DEVICE &&
                         ask(&owner.handle, CU_POINTER_ATTRIBUTE_CONTEXT) &&
                         ask(&owner.device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  return on_device ? owner : spill::Context();
}

/// The driver copies between two devices' plain allocations with or without peer access. For a mapping, it has to be
/// told the contexts. Each function here takes the destination, the source and the size.
CUresult copy_on(Call& call, CUstream stream) {
  Spilling* state = spilling();
  if (state == nullptr || !state->contexts.span_several_devices()) return pass_barrier(call);
  const int device = state->contexts.current().device;
  const auto to = call.argument<CUdeviceptr>(0);
  const auto from = call.argument<CUdeviceptr>(1);
  const auto is_out_of_reach = [&](CUdeviceptr address) {
    const spill::Heap::Block* block = state->heap.find(address);
    return block != nullptr && !state->heap.has_access(block->context.device, device);
  };
  std::unique_lock lock(state->mutex);
  const bool needs_contexts = is_out_of_reach(to) || is_out_of_reach(from);
  CUcontext receiver = needs_contexts ? owner_of(*state, to).handle : nullptr;
  CUcontext sender = needs_contexts ? owner_of(*state, from).handle : nullptr;
  lock.unlock();
  if (receiver == nullptr || sender == nullptr) return pass_barrier(call);
  const spill::Barrier::Pass pass(state->standstill.barrier());
  return state->cuda.cuMemcpyPeerAsync(to, receiver, from, sender, call.argument<std::size_t>(2), stream);
}

/// Between two devices, this copy too returns before it has ended.
CUresult copy_on_default_stream(Call& call) { return copy_on(call, call.named(nullptr)); }
CUresult copy_on_stream(Call& call) { return copy_on(call, call.stream(3)); }

/// Under --overlap, what a call may have written ends a plan that prefetches it. A `Flat` call takes its destination
/// first; the others take a structure or a list.
template <Handler Submit, bool Flat>
CUresult submit_write(Call& call) {
  const CUresult result = Submit(call);
  if (Spilling* state = settings().overlap ? spilling() : nullptr) {
    const std::lock_guard lock(state->mutex);
    if constexpr (Flat) {
      state->overlap.touch(call.words[0]);
    } else {
      state->overlap.interrupt();
    }
  }
  return result;
}

}  // namespace

CUresult pass_barrier(Call& call) {
  Spilling* state = spilling();
  if (state == nullptr) return call.forward();
  state->contexts.current();
  return forward_through_barrier(call, *state);
}

CUresult submit_unseen(Call& call) { return submit_write<pass_barrier, false>(call); }

Handler copy_hook(std::string_view name) {
  if (is_any(name, {"cuMemcpy", "cuMemcpyDtoD"})) return submit_write<copy_on_default_stream, true>;
  if (is_any(name, {"cuMemcpyAsync", "cuMemcpyDtoDAsync"})) return submit_write<copy_on_stream, true>;
  if (starts_with_any(name, {"cuMemset", "cuMemcpyHto", "cuMemcpyDto", "cuMemcpyAto", "cuMemcpyPeer"}))
    return submit_write<pass_barrier, true>;
  if (starts_with_any(name, {"cuMemcpy", "cuMemBatchDecompress", "cuFabricCpy", "cuStreamWaitValue",
                             "cuStreamWriteValue", "cuStreamBatchMemOp"})) {
    return submit_unseen;
  }
  const bool looks_up = name.starts_with("cuTensorMap") || is_any(name, {"cuTexObjectCreate", "cuTexRefSetAddress",
                                                                         "cuTexRefSetAddress2D", "cuMemGetAccess"});
  const bool needs_vram = is_any(name, {"cuArrayCreate", "cuArray3DCreate", "cuMipmappedArrayCreate"});
  return looks_up || needs_vram ? pass_barrier : nullptr;
}

}  // namespace unstall::shim
