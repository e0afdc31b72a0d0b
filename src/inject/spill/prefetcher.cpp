#include "inject/spill/prefetcher.h"

#include <algorithm>
#include <utility>

namespace unstall::spill {
namespace {

/// An allocation's copy is checked anew after this many uses. Chosen: a check takes about as long as two copies.
constexpr std::uint64_t kUsesPerCheck = 256;

}  // namespace

bool Prefetcher::open(Buffer& buffer, Bytes bytes) {
  PhysicalMemory& physical = store_.physical();
  buffer.vram = physical.in_vram(context_.device, bytes);
  if (!buffer.vram || !physical.ensure_alias(*buffer.vram)) return false;
  buffer.view = physical.map_anywhere(*buffer.vram, CU_MEM_ACCESS_FLAGS_PROT_READ);
  return buffer.view != 0 && cuda_.cuEventCreate(&buffer.filled, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS;
}

bool Prefetcher::open(const Context& context, std::vector<Allocation> allocations, Bytes buffer_bytes) {
  context_ = context;
  allocations_ = std::move(allocations);
  for (std::size_t i = 0; i < allocations_.size(); ++i) indexes_[allocations_[i].address] = i;
  Policy& policy = *store_.policy(context.device);
  if (policy.room() < buffers_.size() * buffer_bytes) return false;
  policy.set_buffer_space(buffers_.size() * buffer_bytes);
  return cuda_.cuStreamCreate(&queue_.copies, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS &&
         cuda_.cuEventCreate(&queue_.reached, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS &&
         std::ranges::all_of(buffers_, [&](Buffer& buffer) { return open(buffer, buffer_bytes); });
}

void Prefetcher::close() {
  for (Buffer& buffer : buffers_) {
    if (buffer.view != 0) store_.physical().unmap_and_free(buffer.view, buffer.vram->bytes);
    if (buffer.filled != nullptr) cuda_.cuEventDestroy(buffer.filled);
    store_.physical().release(buffer.vram);
    buffer = {};
  }
  if (queue_.reached != nullptr) cuda_.cuEventDestroy(queue_.reached);
  if (queue_.copies != nullptr) cuda_.cuStreamDestroy(queue_.copies);
  store_.policy(context_.device)->set_buffer_space(0);
  queue_ = {};
  context_ = {};
  allocations_.clear();
  indexes_.clear();
}

void Prefetcher::forget(CUcontext context) {
  if (context != context_.handle) return;
  queue_ = {};
  for (Buffer& buffer : buffers_) buffer.filled = nullptr;
}

std::optional<std::size_t> Prefetcher::index_of(Address address) const {
  const auto after = indexes_.upper_bound(address);
  if (after == indexes_.begin()) return std::nullopt;
  const auto [start, index] = *std::prev(after);
  return address - start < allocations_[index].bytes ? std::optional(index) : std::nullopt;
}

Prefetcher::Buffer* Prefetcher::holder_of(std::size_t index) {
  auto* found = std::ranges::find(buffers_, std::optional(index), &Buffer::holds);
  return found == buffers_.end() ? nullptr : found;
}

void Prefetcher::before_launch(CUfunction function, CUstream stream) {
  for (Buffer& buffer : buffers_) {
    if (!buffer.holds || allocations_[*buffer.holds].harmless.contains(function)) continue;
    // If the copy could come after the kernel, the check could miss a write.
    if (buffer.untried.empty() && cuda_.cuStreamWaitEvent(stream, buffer.filled, 0) != CUDA_SUCCESS) {
      buffer.holds.reset();
    } else {
      buffer.untried.insert(function);
    }
  }
}

void Prefetcher::drop_copy(std::size_t index) {
  if (Buffer* buffer = holder_of(index)) {
    buffer->holds.reset();
    allocations_[index].was_dropped = true;
  }
}

/// The copy follows the stream's work so far, which includes whatever read the buffer or wrote the allocation.
bool Prefetcher::fill(Buffer& buffer, std::size_t index, CUstream stream) {
  const Allocation& allocation = allocations_[index];
  buffer.holds.reset();
  buffer.untried.clear();
  if (cuda_.cuEventRecord(queue_.reached, stream) != CUDA_SUCCESS ||
      cuda_.cuStreamWaitEvent(queue_.copies, queue_.reached, 0) != CUDA_SUCCESS ||
      cuda_.cuMemcpyAsync(buffer.vram->alias, allocation.address, allocation.bytes, queue_.copies) != CUDA_SUCCESS ||
      cuda_.cuEventRecord(buffer.filled, queue_.copies) != CUDA_SUCCESS) {
    return false;
  }
  buffer.holds = index;
  stats_.bytes_prefetched += allocation.bytes;
  for (const ChunkId id : allocation.chunks) store_.policy(context_.device)->meter_fetch(id);
  return true;
}

Prefetcher::Failure Prefetcher::check(Buffer& buffer) {
  Allocation& allocation = allocations_[*buffer.holds];
  std::optional<std::uint64_t> copy;
  std::optional<std::uint64_t> original;
  standstill_.run([&] {
    copy = store_.comparer().digest({context_.handle, queue_.copies, buffer.view, allocation.bytes});
    original = store_.comparer().digest({context_.handle, queue_.copies, allocation.address, allocation.bytes});
  });
  if (!copy || !original) return Failure::driver;
  if (copy != original) return allocation.is_recheck ? Failure::changed_unnoticed : Failure::changed;
  allocation.is_recheck = false;
  allocation.harmless.merge(std::exchange(buffer.untried, {}));
  return Failure::none;
}

Prefetcher::Loan Prefetcher::lend(std::size_t index, CUstream stream) {
  Buffer* buffer = holder_of(index);
  if (buffer == nullptr) {
    buffer = holder_of((index + 1) % allocations_.size()) == buffers_.data() ? &buffers_.back() : buffers_.data();
    if (!fill(*buffer, index, stream)) return {.failure = Failure::driver};
  }
  if (const Failure failure = buffer->untried.empty() ? Failure::none : check(*buffer); failure != Failure::none)
    return {.failure = failure};
  if (cuda_.cuStreamWaitEvent(stream, buffer->filled, 0) != CUDA_SUCCESS) return {.failure = Failure::driver};
  Allocation& allocation = allocations_[index];
  allocation.spoilt_uses = std::exchange(allocation.was_dropped, false) ? allocation.spoilt_uses + 1 : 0;
  if (++allocation.uses % kUsesPerCheck == 0) {
    allocation.harmless.clear();
    allocation.is_recheck = true;
  }
  buffer->holds.reset();
  is_lent_ = true;
  last_lent_ = index;
  return {buffer->view};
}

void Prefetcher::fill_ahead(CUstream stream) {
  const auto is_next = [&](const Buffer& buffer) {
    return buffer.holds &&
           (*buffer.holds + allocations_.size() - last_lent_ - 1) % allocations_.size() < buffers_.size();
  };
  for (std::size_t ahead = 1; ahead <= buffers_.size(); ++ahead) {
    const std::size_t index = (last_lent_ + ahead) % allocations_.size();
    auto* spare = std::ranges::find_if_not(buffers_, is_next);
    if (holder_of(index) == nullptr && spare != buffers_.end()) fill(*spare, index, stream);
  }
}

}  // namespace unstall::spill
