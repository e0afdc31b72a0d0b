#include "inject/spill/heap.h"

#include <algorithm>
#include <utility>

namespace unstall::spill {
namespace {

constexpr Bytes kAlignment = 512;            // as the driver's own allocations have
constexpr Bytes kLargest = Bytes{1} << 48U;  // the whole address space; rounding more up could overflow

/// Follows each region, so that the end of one allocation is never the start of another.
constexpr Bytes kGap = 2 * kMiB;

// Both chosen, not measured: a freed block serves a request up to an eighth smaller, and so many wait for one.
constexpr Bytes kSlackDivisor = 8;
constexpr std::size_t kMostRetired = 4096;

}  // namespace

std::optional<Address> Heap::make_region(int device, Bytes bytes, bool is_slab) {
  store_.refresh_budget(device);
  make_room_from_retired(device, bytes);
  Region region{bytes, store_.create(device, bytes, store_.chunk_bytes(device)), is_slab};
  CUdeviceptr address = 0;
  bool mapped = !region.chunks.empty() && cuda_.cuMemAddressReserve(&address, bytes + kGap, 0, 0, 0) == CUDA_SUCCESS;
  const bool reserved = mapped;
  std::vector<CUmemAccessDesc> access = peers_[device];
  access.push_back(full_access(device));
  Address next = address;
  for (const ChunkId id : region.chunks) {
    mapped = mapped && store_.map(id, {next, access}, next != address) == CUDA_SUCCESS;
    next += store_[id].bytes;
  }
  if (mapped) {
    regions_[address] = std::move(region);
    return address;
  }
  for (const ChunkId id : region.chunks) store_.destroy(id);
  if (reserved) cuda_.cuMemAddressFree(address, bytes + kGap);
  return std::nullopt;
}

void Heap::destroy_region(Address address) {
  const Region region = std::move(regions_.extract(address).mapped());
  for (const ChunkId id : region.chunks) store_.destroy(id);
  cuda_.cuMemAddressFree(address, region.bytes + kGap);
}

const Heap::Block* Heap::hand_out(Block block, Bytes bytes) {
  block.bytes = bytes;
  block.serial = ++last_serial_;
  pools_[block.pool].used.add(bytes);
  pools_[block.pool].reserved.add(block.capacity);
  return &(blocks_[block.address] = block);
}

const Heap::Block* Heap::allocate(const Context& context, Bytes bytes, CUmemoryPool pool) {
  if (bytes > kLargest) return nullptr;
  const Bytes unit = store_.granularity(context.device);
  const bool small = bytes <= unit / 2;
  const Bytes capacity = round_up(bytes, small ? kAlignment : unit);
  std::optional<Address> address = small ? slabs_[context.handle].take(capacity) : std::nullopt;
  if (!address) {
    address = make_region(context.device, small ? unit : capacity, small);
    if (!address) return nullptr;
    if (small) {
      slabs_[context.handle].add(*address, unit);
      address = slabs_[context.handle].take(capacity);
    }
  }
  const Address region = std::prev(regions_.upper_bound(*address))->first;
  return hand_out({.address = *address, .capacity = capacity, .region = region, .context = context, .pool = pool},
                  bytes);
}

const Heap::Block* Heap::allocate_on(CUstream stream, const Context& context, Bytes bytes, CUmemoryPool pool) {
  const Bytes unit = store_.granularity(context.device);
  const Bytes most = round_up(bytes + bytes / kSlackDivisor, bytes <= unit / 2 ? kAlignment : unit);
  for (auto each = retired_.lower_bound(bytes); each != retired_.end() && each->first <= most; ++each) {
    Retired retired = each->second;
    if (retired.block.context.handle != context.handle || retired.done == nullptr) continue;
    // Another stream's block would tie the two together. An equal handle may still be another stream: another thread's
    // own, or a new one.
    if (retired.stream != stream && cuda_.cuEventQuery(retired.done) != CUDA_SUCCESS) continue;
    if (cuda_.cuStreamWaitEvent(stream, retired.done, 0) != CUDA_SUCCESS) continue;
    spare_events_[context.handle].push_back(retired.done);
    retired_.erase(each);
    pools_[std::exchange(retired.block.pool, pool)].reserved.take(retired.block.capacity);
    return hand_out(retired.block, bytes);
  }
  if (retired_.size() > kMostRetired) reap();
  return allocate(context, bytes, pool);
}

const Heap::Block* Heap::find(Address address) const {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return nullptr;
  const Block& block = std::prev(after)->second;
  return address - block.address < block.capacity ? &block : nullptr;
}

std::vector<Context> Heap::contexts_that_reach(const Block& block) const {
  std::vector<Context> contexts = contexts_.all();
  std::erase_if(contexts, [&](const Context& each) { return !has_access(block.context.device, each.device); });
  return contexts;
}

void Heap::record_done(Retired& retired) {
  if (retired.done != nullptr || (!retired.stream && standstill_.captures().any_open())) return;
  // One event cannot stand for several contexts, so such a block waits for a standstill.
  if (!retired.stream && contexts_that_reach(retired.block).size() > 1) return;
  CUcontext context = retired.block.context.handle;
  std::vector<CUevent>& spare = spare_events_[context];
  if (CUevent event = nullptr; spare.empty()) {
    const driver::InContext entered(cuda_, context);
    if (cuda_.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return retired.stream.reset();
    spare.push_back(event);
  }
  const CUresult result = retired.stream ? cuda_.cuEventRecord(spare.back(), *retired.stream)
                                         : cuda_.cuCtxRecordEvent(context, spare.back());
  if (result != CUDA_SUCCESS) return retired.stream.reset();
  retired.done = spare.back();
  spare.pop_back();
}

Heap::Block Heap::take_back(Address address) {
  const Block block = blocks_.extract(address).mapped();
  pools_[block.pool].used.take(block.bytes);
  return block;
}

void Heap::retire(Address address, std::optional<CUstream> stream) {
  const Block block = take_back(address);
  if (!regions_.at(block.region).is_slab) store_.clear_hints(regions_.at(block.region).chunks);
  record_done(retired_.emplace(block.capacity, Retired{block, stream})->second);
}

void Heap::destroy(Address address) { destroy(take_back(address)); }

void Heap::destroy(const Block& block) {
  pools_[block.pool].reserved.take(block.capacity);
  if (!regions_.at(block.region).is_slab ||
      slabs_[block.context.handle].give_back(block.region, block.address, block.capacity))
    destroy_region(block.region);
}

void Heap::reap() {
  for (auto each = retired_.begin(); each != retired_.end();) {
    Retired& retired = each->second;
    record_done(retired);
    if (retired.done == nullptr || cuda_.cuEventQuery(retired.done) != CUDA_SUCCESS) {
      ++each;
      continue;
    }
    spare_events_[retired.block.context.handle].push_back(retired.done);
    destroy(retired.block);
    each = retired_.erase(each);
  }
}

/// What the program has freed must not push out what it has not.
void Heap::make_room_from_retired(int device, Bytes bytes) {
  const auto is_short = [&] { return !retired_.empty() && store_.policy(device)->room() < bytes; };
  if (is_short()) reap();
  if (!is_short()) return;
  standstill_.run([&] {
    for (const auto& [capacity, retired] : std::exchange(retired_, {})) {
      if (retired.done != nullptr) spare_events_[retired.block.context.handle].push_back(retired.done);
      destroy(retired.block);
    }
  });
}

void Heap::forget(CUcontext context) {
  const auto destroy_if_its = [&](const Block& block) {
    if (block.context.handle != context) return false;
    destroy(block);
    return true;
  };
  for (const auto& [address, block] : blocks_) {
    if (block.context.handle == context) pools_[block.pool].used.take(block.bytes);
  }
  std::erase_if(blocks_, [&](const auto& entry) { return destroy_if_its(entry.second); });
  std::erase_if(retired_, [&](const auto& entry) { return destroy_if_its(entry.second.block); });
  slabs_.erase(context);
  spare_events_.erase(context);
}

bool Heap::has_access(int device, int peer) const {
  const auto peers = peers_.find(device);
  const auto is_for_peer = [&](const CUmemAccessDesc& access) { return access.location.id == peer; };
  return peer == device || (peers != peers_.end() && std::ranges::any_of(peers->second, is_for_peer));
}

void Heap::grant_access(int device, int peer) {
  if (has_access(device, peer)) return;
  std::vector<CUmemAccessDesc>& peers = peers_[device];
  peers.push_back(full_access(peer));
  for (const auto& [address, region] : regions_) {
    if (store_[region.chunks.front()].device != device) continue;
    if (cuda_.cuMemSetAccess(address, region.bytes, &peers.back(), 1) != CUDA_SUCCESS) continue;
    for (const ChunkId id : region.chunks) store_[id].mappings.front().access.push_back(peers.back());
  }
}

}  // namespace unstall::spill
