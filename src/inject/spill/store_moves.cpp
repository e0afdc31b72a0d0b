// The part of the store that has chunks moved.
#include <algorithm>
#include <utility>

#include "inject/spill/store.h"

namespace unstall::spill {
namespace {

constexpr ChunkId kNoChunk = UINT32_MAX;

}  // namespace

void Store::run_swaps(const Context& context, const std::vector<std::pair<ChunkId, ChunkId>>& pairs,
                      bool takes_snapshots) {
  Policy& placement = *policy(context.device);
  Snapshots& kept = snapshots(context.device);
  const auto chunk = [&](ChunkId id) { return id == kNoChunk ? nullptr : &chunks_[id]; };
  std::vector<Mover::Swap> swaps;
  swaps.reserve(pairs.size());
  for (const auto& [out, in] : pairs) {
    const bool wants_one = takes_snapshots && in != kNoChunk && !chunks_[in].read_only;
    swaps.push_back({chunk(out), chunk(in), kept.take(out), wants_one ? kept.place(chunks_[in].bytes) : 0});
  }
  const auto room = static_cast<std::int64_t>(placement.budget() - placement.resident());
  const Mover::Result result = mover_.run(context, swaps, room);
  placement.measured_copy(std::max(result.fetched, result.written_back), result.copy_time);
  placement.spared_write_back(result.spared);
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const auto [out, in] = pairs[i];
    if (out != kNoChunk && !chunks_[out].vram) placement.moved(out, false);
    if (in == kNoChunk || !chunks_[in].vram) continue;
    placement.moved(in, true);
    if (swaps[i].snapshot_of_in != 0) kept.keep(in, swaps[i].snapshot_of_in);
  }
  stats_.bytes_in += result.fetched;
  stats_.bytes_out += result.written_back;
  if (result.fetched + result.written_back != 0)
    stats_.link_bytes_per_second = static_cast<std::uint64_t>(1e9 / placement.link().ns_per_byte);
}

/// Chunks of one size hand their VRAM over. For the others it has to be freed before it is allocated anew, so those
/// that leave alone go first.
void Store::carry_out(const Context& context, const Moves& moves) {
  std::multimap<Bytes, ChunkId> leaving;
  for (const ChunkId id : moves.out) leaving.emplace(chunks_[id].bytes, id);
  std::vector<std::pair<ChunkId, ChunkId>> pairs;
  for (const ChunkId id : moves.in) {
    const auto partner = leaving.find(chunks_[id].bytes);
    pairs.emplace_back(partner == leaving.end() ? kNoChunk : leaving.extract(partner).mapped(), id);
  }
  std::ranges::stable_partition(pairs, [](const auto& pair) { return pair.first == kNoChunk; });
  for (const auto& [bytes, id] : leaving) pairs.emplace(pairs.begin(), id, kNoChunk);
  run_swaps(context, pairs, moves.takes_snapshots);
}

void Store::move(int device, Moves moves) {
  Snapshots& kept = snapshots(device);
  kept.shrink();
  const Context context = contexts_.on_device(device);
  if (moves.empty() || context.handle == nullptr || !standstill_.is_possible()) return;
  const driver::OwnWork own;
  if (moves.takes_snapshots) kept.drop_all_but(moves.out);
  // Backings in host RAM are slow to make, so that happens while the GPU still works.
  std::erase_if(moves.out, [&](ChunkId id) {
    Chunk& chunk = chunks_[id];
    if (!chunk.host) chunk.host = physical_.on_host(device, chunk.bytes);
    return !chunk.host;
  });
  const auto fits = [&](ChunkId id) { return chunks_[id].bytes <= policy(device)->room(); };
  if (moves.out.empty() && std::none_of(moves.in.begin(), moves.in.end(), fits)) return;
  standstill_.run([&] {
    const Nanos started = read_clock();
    carry_out(context, moves);
    if (moves.takes_snapshots) kept.grow();
    stats_.move_ns += static_cast<std::uint64_t>(read_clock() - started);
    ++stats_.moves;
  });
  release_stale_copies(moves.out);
  release_stale_copies(moves.in);
  publish();
}

void Store::release_stale_copies(std::span<const ChunkId> ids) {
  for (const ChunkId id : ids) {
    Chunk& chunk = chunks_[id];
    if (chunk.vram && !chunk.host_digest && !snapshots(chunk.device).has(id)) physical_.release(chunk.host);
  }
}

std::optional<ChunkId> Store::join(std::span<const ChunkId> parts) {
  const Chunk& first = chunks_[parts.front()];
  Chunk whole{.device = first.device, .mappings = first.mappings};
  std::vector<const Chunk*> sources;
  for (const ChunkId id : parts) {
    sources.push_back(&chunks_[id]);
    whole.bytes += chunks_[id].bytes;
  }
  const Context context = contexts_.on_device(whole.device);
  if (context.handle == nullptr || whole.bytes > policy(whole.device)->budget()) return std::nullopt;
  make_way(whole.device, whole.bytes);
  whole.vram = physical_.in_vram(whole.device, whole.bytes);
  bool joined = false;
  const auto copy = [&] {
    const auto has_alias = [&](ChunkId id) {
      return physical_.ensure_alias(chunks_[id].vram ? *chunks_[id].vram : *chunks_[id].host);
    };
    joined = physical_.ensure_alias(*whole.vram) && std::ranges::all_of(parts, has_alias) &&
             mover_.join(context, sources, whole);
  };
  // No work can touch what is mapped nowhere.
  if (whole.vram && whole.mappings.empty()) copy();
  if (whole.vram && !whole.mappings.empty()) standstill_.run(copy);
  if (!joined) {
    physical_.release(whole.vram);
    return std::nullopt;
  }
  for (const ChunkId id : parts) {
    for (const Chunk::Mapping& mapping : std::exchange(chunks_[id].mappings, {})) addresses_.remove(mapping.address);
    destroy(id);
  }
  const ChunkId id = add(std::move(whole));
  for (const Chunk::Mapping& mapping : chunks_[id].mappings)
    addresses_.add(mapping.address, chunks_[id].bytes, id, true);
  publish();
  return id;
}

}  // namespace unstall::spill
