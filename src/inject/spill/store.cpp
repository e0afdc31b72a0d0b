#include "inject/spill/store.h"

#include <algorithm>
#include <utility>

#include "base/say.h"

namespace unstall::spill {
namespace {

// Chosen so that a copy (0.7 and 2.7 ms on a PCIe 5 link) outweighs the calls around it.
constexpr Bytes kSmallChunk = 32 * kMiB;
constexpr Bytes kLargeChunk = 128 * kMiB;

/// With fewer large chunks than this in the budget, the policy would have too little choice. Chosen, not measured.
constexpr Bytes kFewestLargeChunks = 16;

/// For code, local memory and whatever else the driver allocates itself. A first guess, which `yield_to_driver` raises.
constexpr Bytes kHeadroom = 512 * kMiB;
constexpr Bytes kTotalOverHeadroom = 16;  // at least, so that a small card keeps most of its memory

}  // namespace

Store::Store(const driver::Cuda& cuda, Contexts& contexts, Standstill& standstill, HostAllowance& allowance,
             Stats& stats, Bytes budget)
    : cuda_(cuda),
      contexts_(contexts),
      standstill_(standstill),
      allowance_(allowance),
      stats_(stats),
      budget_(budget),
      physical_(cuda, allowance, stats),
      mover_(cuda, physical_) {}

Policy* Store::policy(int device) {
  const auto found = devices_.find(device);
  return found == devices_.end() || !found->second.policy ? nullptr : &*found->second.policy;
}

Policy* Store::open(int device) {
  if (devices_.contains(device) || contexts_.on_device(device).handle == nullptr) return policy(device);
  Device& state = devices_[device];
  const driver::OwnWork own;
  if (const std::string obstacle = physical_.check_support(device); !obstacle.empty()) {
    say("GPU " + std::to_string(device) + " cannot keep memory in host RAM: " + obstacle +
        ". The program runs without --vram there.");
    return nullptr;
  }
  std::size_t total = 0;
  cuda_.cuDeviceTotalMem(&total, device);
  state.headroom = std::min(kHeadroom, total / kTotalOverHeadroom);
  state.policy.emplace(budget_);
  state.snapshots.emplace(device, chunks_, physical_, *state.policy);
  refresh_budget(device);
  return &*state.policy;
}

void Store::refresh_budget(int device) {
  Device& state = devices_.at(device);
  const driver::InContext entered(cuda_, contexts_.on_device(device).handle);
  std::size_t free = 0;
  std::size_t total = 0;
  if (cuda_.cuMemGetInfo(&free, &total) != CUDA_SUCCESS) return;
  const Bytes available = std::max(state.policy->resident() + free, state.headroom) - state.headroom;
  state.policy->set_budget(budget_ == 0 ? available : std::min(budget_, available));
  state.largest_budget = std::max(state.largest_budget, state.policy->budget());
  raise_to(stats_.budget, state.largest_budget);
}

void Store::publish() {
  Bytes held = 0;
  Bytes outside = 0;
  for (const auto& [ordinal, device] : devices_) {
    if (!device.policy) continue;
    // Launches are no longer planned then, so nothing else would end the trial.
    if (device.policy->outside() == 0) give_up_snapshots(ordinal);
    held += device.policy->held();
    outside += device.policy->outside();
    if (outside == 0 || stats_.peak_outside != 0) continue;
    say("GPU " + std::to_string(ordinal) + " is past its budget of " + bytes_text(device.policy->budget()) +
        ": from now on some of the program's memory is in host RAM, which is slower");
    raise_to(stats_.peak_outside, outside);
  }
  raise_to(stats_.peak, held);
  raise_to(stats_.peak_outside, outside);
  any_outside_ = outside != 0;
}

void Store::give_up_snapshots(int device) {
  policy(device)->give_up_snapshots();
  snapshots(device).shrink();
}

void Store::refuse(Bytes bytes) {
  if (stats_.refused++ != 0) return;
  say("an allocation of " + bytes_text(bytes) + " fits neither in VRAM nor in host RAM (--host-limit is " +
      bytes_text(allowance_.limit()) + "), so the program gets an out-of-memory error");
}

std::optional<ChunkId> Store::place(int device, Bytes bytes) {
  Chunk chunk{.device = device, .bytes = bytes};
  if (policy(device)->room() >= bytes) chunk.vram = physical_.in_vram(device, bytes);
  if (!chunk.vram) chunk.host = physical_.on_host(device, bytes);
  if (!chunk.vram && !chunk.host) return std::nullopt;
  return add(std::move(chunk));
}

ChunkId Store::add(Chunk chunk) {
  if (free_ids_.empty()) {
    free_ids_.push_back(static_cast<ChunkId>(chunks_.size()));
    chunks_.emplace_back();
  }
  const ChunkId id = free_ids_.back();
  free_ids_.pop_back();
  policy(chunk.device)->add(id, chunk.bytes, chunk.vram.has_value());
  chunks_[id] = std::move(chunk);
  return id;
}

Bytes Store::chunk_bytes(int device) const {
  return round_up(devices_.at(device).policy->budget() >= kFewestLargeChunks * kLargeChunk ? kLargeChunk : kSmallChunk,
                  granularity(device));
}

std::vector<ChunkId> Store::create(int device, Bytes bytes, Bytes piece) {
  Policy& placement = *policy(device);
  const auto is_too_much = [&] { return bytes > placement.room() && bytes - placement.room() > physical_.host_room(); };
  if (is_too_much()) give_up_snapshots(device);
  if (is_too_much()) {
    refuse(bytes);
    return {};
  }
  // New memory is about to be used, so it takes the place of what lies idle.
  if (bytes > placement.room()) move(device, {.out = placement.make_room(bytes, Policy::Victims::idle)});
  std::vector<ChunkId> ids;
  for (Bytes offset = 0; offset < bytes; offset += piece) {
    const std::optional<ChunkId> id = place(device, std::min(piece, bytes - offset));
    if (!id) {
      for (const ChunkId made : ids) destroy(made);
      refuse(bytes);
      return {};
    }
    ids.push_back(*id);
  }
  publish();
  return ids;
}

void Store::destroy(ChunkId id) {
  Chunk& chunk = chunks_[id];
  for (const Chunk::Mapping& mapping : chunk.mappings) {
    cuda_.cuMemUnmap(mapping.address, chunk.bytes);
    addresses_.remove(mapping.address);
  }
  snapshots(chunk.device).drop(id);
  physical_.release(chunk.vram);
  physical_.release(chunk.host);
  policy(chunk.device)->remove(id);
  chunk = {};
  free_ids_.push_back(id);
  if (any_outside()) publish();
}

CUresult Store::map(ChunkId id, Chunk::Mapping mapping, bool joins) {
  Chunk& chunk = chunks_[id];
  const CUresult result = physical_.map(mapping.address, chunk.backing(), mapping.access);
  if (result != CUDA_SUCCESS) return result;
  addresses_.add(mapping.address, chunk.bytes, id, joins);
  chunk.mappings.push_back(std::move(mapping));
  return result;
}

void Store::unmap(const AddressMap::Place& place) {
  cuda_.cuMemUnmap(place.address, place.bytes);
  forget_mapping(place);
}

void Store::forget_mapping(const AddressMap::Place& place) {
  std::erase_if(chunks_[place.chunk].mappings,
                [&](const Chunk::Mapping& each) { return each.address == place.address; });
  addresses_.remove(place.address);
}

bool Store::update_pins(std::span<const ChunkId> ids) {
  std::map<int, std::pair<Moves, Bytes>> wanted;
  for (const ChunkId id : ids) {
    const Chunk& chunk = chunks_[id];
    const bool pinned = chunk.shared || chunk.vram_only;
    if (pinned && !chunk.vram && !policy(chunk.device)->is_pinned(id)) {
      wanted[chunk.device].first.in.push_back(id);
      wanted[chunk.device].second += chunk.bytes;
    }
    policy(chunk.device)->set_pinned(id, pinned);
  }
  for (auto& [device, request] : wanted) {
    if (request.second > policy(device)->room()) give_up_snapshots(device);
    request.first.out = policy(device)->make_room(request.second, Policy::Victims::any);
    move(device, request.first);
  }
  return std::all_of(ids.begin(), ids.end(), [&](ChunkId id) { return chunks_[id].vram.has_value(); });
}

void Store::set_read_only(ChunkId id, bool read_only) {
  Chunk& chunk = chunks_[id];
  snapshots(chunk.device).drop(id);
  policy(chunk.device)->set_read_only(id, read_only);
  chunk.read_only = read_only;
  if (read_only) return;
  chunk.host_digest.reset();
  if (chunk.vram) physical_.release(chunk.host);
}

void Store::clear_hints(std::span<const ChunkId> ids) {
  for (const ChunkId id : ids) {
    chunks_[id].vram_only = false;
    set_read_only(id, false);
    policy(chunks_[id].device)->set_priority(id, 0);
  }
  update_pins(ids);
}

bool Store::make_way(int device, Bytes bytes) {
  Policy& placement = *policy(device);
  const Bytes before = placement.resident();
  if (bytes > placement.room()) give_up_snapshots(device);
  move(device, {.out = placement.make_room(bytes, Policy::Victims::any)});
  return placement.resident() < before;
}

bool Store::yield_to_driver(int device) {
  Policy* placement = policy(device);
  if (placement == nullptr) return false;
  Device& state = devices_.at(device);
  const Bytes step = std::max(state.headroom / 2, kSmallChunk);
  if (!make_way(device, placement->room() + step)) return false;
  state.headroom += step;
  refresh_budget(device);
  return true;
}

void Store::add_fixed(int device, std::int64_t bytes) {
  policy(device)->add_fixed(bytes);
  publish();
}

}  // namespace unstall::spill
