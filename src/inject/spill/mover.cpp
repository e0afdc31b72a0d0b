#include "inject/spill/mover.h"

#include <algorithm>
#include <cstdlib>

#include "base/say.h"
#include "inject/spill/standstill.h"

namespace unstall::spill {
namespace {

/// The fetch follows the write-back at this distance, which is 0.1 ms on a PCIe 5 link.
constexpr Bytes kPiece = 4 * kMiB;

/// Chosen to outlast another process's brief hold on the last VRAM.
constexpr Nanos kTimeToUndo = 5 * kSecond;

/// After these no kernel will run again: the process is ending, or the program's next call reports the lost device.
bool is_final(CUresult result) {
  return result == CUDA_ERROR_DEINITIALIZED || result == CUDA_ERROR_ILLEGAL_ADDRESS ||
         result == CUDA_ERROR_LAUNCH_FAILED;
}

/// For putting back what was there a moment ago. To go on without it would let kernels compute on wrong data.
void insist(const char* what, const std::function<CUresult()>& step) {
  const auto is_settled = [&] {
    const CUresult result = step();
    return result == CUDA_SUCCESS || is_final(result);
  };
  if (wait_until(read_clock() + kTimeToUndo, is_settled)) return;
  say(std::string("the driver failed to move memory, and then to ") + what + "; the program cannot go on safely");
  std::abort();
}

}  // namespace

const Mover::Queues* Mover::queues_of(CUcontext context, std::size_t jobs) {
  Queues& queues = queues_[context];
  queues.context = context;
  for (CUstream* stream : {&queues.out, &queues.in, &queues.checks}) {
    if (*stream != nullptr) continue;
    CUstream made = nullptr;
    if (cuda_.cuStreamCreate(&made, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) return nullptr;
    *stream = made;
  }
  const auto make_event = [&](CUevent& event) {
    CUevent made = nullptr;
    if (event == nullptr && cuda_.cuEventCreate(&made, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS) event = made;
    return event != nullptr;
  };
  queues.copied.resize(std::max(queues.copied.size(), jobs));
  const bool complete = make_event(queues.emptied) && std::ranges::all_of(queues.copied, make_event);
  return complete ? &queues : nullptr;
}

void Mover::map_back(const Chunk& chunk, std::span<const Chunk::Mapping> mappings) const {
  for (const Chunk::Mapping& mapping : mappings)
    insist("map it back", [&] { return physical_.map(mapping.address, chunk.backing(), mapping.access); });
}

bool Mover::unmap(const Chunk& chunk) const {
  const auto failed = std::ranges::find_if(chunk.mappings, [&](const Chunk::Mapping& mapping) {
    return cuda_.cuMemUnmap(mapping.address, chunk.bytes) != CUDA_SUCCESS;
  });
  if (failed == chunk.mappings.end()) return true;
  map_back(chunk, {chunk.mappings.begin(), failed});
  return false;
}

bool Mover::map(const Chunk& chunk, const Backing& backing) const {
  const auto failed = std::ranges::find_if(chunk.mappings, [&](const Chunk::Mapping& mapping) {
    return physical_.map(mapping.address, backing, mapping.access) != CUDA_SUCCESS;
  });
  if (failed == chunk.mappings.end()) return true;
  for (const Chunk::Mapping& mapping : std::span(chunk.mappings.begin(), failed))
    insist("unmap it again", [&] { return cuda_.cuMemUnmap(mapping.address, chunk.bytes); });
  return false;
}

/// Also gives each backing the alias that copies need.
bool Mover::find_vram(Job& job) {
  Chunk* const out = job.swap.out;
  Chunk* const in = job.swap.in;
  if (out != nullptr && !(physical_.ensure_alias(*out->vram) && physical_.ensure_alias(*out->host))) return false;
  job.vram = out != nullptr ? out->vram : physical_.in_vram(in->device, in->bytes);
  return job.vram && physical_.ensure_alias(*job.vram) && (in == nullptr || physical_.ensure_alias(*in->host));
}

bool Mover::is_unchanged(const Job& job, const Queues& queues) {
  const Comparer::Range range{queues.context, queues.checks, job.vram->alias, job.vram->bytes};
  if (job.swap.snapshot_of_out != 0) return comparer_.equals(range, job.swap.snapshot_of_out);
  const std::optional<std::uint64_t>& on_host = job.swap.out->host_digest;
  return on_host && comparer_.digest(range) == on_host;
}

bool Mover::enqueue(Job& job, const Queues& queues, Result& result) const {
  const Chunk* const out = job.swap.out;
  const Chunk* const in = job.swap.in;
  const bool writes_back = out != nullptr && !job.unchanged;
  const Bytes bytes = job.vram->bytes;
  const Bytes piece = writes_back && in != nullptr ? kPiece : bytes;
  for (Bytes offset = 0; offset < bytes; offset += piece) {
    const Bytes length = std::min(piece, bytes - offset);
    const CUdeviceptr place = job.vram->alias + offset;
    if (writes_back) {
      if (cuda_.cuMemcpyAsync(out->host->alias + offset, place, length, queues.out) != CUDA_SUCCESS) return false;
      result.written_back += length;
    }
    if (in == nullptr) continue;
    if (writes_back && (cuda_.cuEventRecord(queues.emptied, queues.out) != CUDA_SUCCESS ||
                        cuda_.cuStreamWaitEvent(queues.in, queues.emptied, 0) != CUDA_SUCCESS)) {
      return false;
    }
    if (cuda_.cuMemcpyAsync(place, in->host->alias + offset, length, queues.in) != CUDA_SUCCESS) return false;
    job.overwritten += length;
    result.fetched += length;
  }
  if (job.swap.snapshot_of_in != 0 &&
      cuda_.cuMemcpyAsync(job.swap.snapshot_of_in, job.vram->alias, bytes, queues.in) != CUDA_SUCCESS) {
    return false;
  }
  return cuda_.cuEventRecord(job.copied, in != nullptr ? queues.in : queues.out) == CUDA_SUCCESS;
}

/// A failure here is a lost device, which the program's next call reports.
void Mover::wait_for_copies(Job& job, const Queues& queues) const {
  if (job.copied_at != 0) return;
  if (!job.queued || cuda_.cuEventSynchronize(job.copied) != CUDA_SUCCESS) {
    cuda_.cuStreamSynchronize(queues.out);
    cuda_.cuStreamSynchronize(queues.in);
  }
  job.copied_at = read_clock();
}

/// False where the chunk stays in VRAM.
bool Mover::finish_leaving(Job& job, const Queues& queues) const {
  Chunk& out = *job.swap.out;
  // The host's copy of an unchanged chunk is complete, so mapping it, which is the slow call, hides behind the fetch.
  if (!job.unchanged) wait_for_copies(job, queues);
  if (job.queued && map(out, *out.host)) {
    out.vram.reset();
    out.host_digest.reset();
    return true;
  }
  if (job.overwritten != 0) {
    insist("copy it back",
           [&] { return cuda_.cuMemcpyAsync(out.vram->alias, out.host->alias, job.overwritten, queues.in); });
    cuda_.cuStreamSynchronize(queues.in);
  }
  // A write-back, even of a part, has changed what the digest describes.
  if (!job.unchanged) out.host_digest.reset();
  map_back(out, out.mappings);
  return false;
}

bool Mover::finish_arriving(const Job& job, const Queues& queues) {
  Chunk& in = *job.swap.in;
  std::optional<std::uint64_t> digest;
  if (in.read_only) digest = comparer_.digest({queues.context, queues.checks, job.vram->alias, in.bytes});
  if (!map(in, *job.vram)) return false;
  in.vram = job.vram;
  in.host_digest = digest;
  return true;
}

void Mover::finish(Job& job, const Queues& queues) {
  const bool is_free = job.swap.out == nullptr || finish_leaving(job, queues);
  wait_for_copies(job, queues);
  if (is_free && job.queued && job.swap.in != nullptr && finish_arriving(job, queues)) return;
  if (job.in_unmapped) map_back(*job.swap.in, job.swap.in->mappings);
  if (is_free) physical_.release(job.vram);
}

bool Mover::join(const Context& context, std::span<const Chunk* const> parts, const Chunk& whole) {
  const driver::InContext entered(cuda_, context.handle);
  const Queues* queues = queues_of(context.handle, 0);
  if (queues == nullptr) return false;
  const auto still_mapped = std::ranges::find_if(parts, [&](const Chunk* part) { return !unmap(*part); });
  bool copied = still_mapped == parts.end();
  CUdeviceptr place = whole.vram->alias;
  for (const Chunk* part : parts) {
    copied = copied && cuda_.cuMemcpyAsync(place, part->backing().alias, part->bytes, queues->in) == CUDA_SUCCESS;
    place += part->bytes;
  }
  if (cuda_.cuStreamSynchronize(queues->in) == CUDA_SUCCESS && copied && map(whole, *whole.vram)) return true;
  for (const Chunk* part : std::span(parts.begin(), still_mapped)) map_back(*part, part->mappings);
  return false;
}

/// False where the job is dropped, with nothing changed.
bool Mover::prepare(Job& job, const Queues& queues, Result& result) {
  const Swap& swap = job.swap;
  if (!find_vram(job) || (swap.out != nullptr && !unmap(*swap.out))) {
    if (swap.out == nullptr) physical_.release(job.vram);
    job.vram.reset();
    return false;
  }
  job.unchanged = swap.out != nullptr && is_unchanged(job, queues);
  if (job.unchanged && swap.snapshot_of_out != 0) result.spared += job.vram->bytes;
  if (swap.snapshot_of_in != 0 || (swap.in != nullptr && swap.in->read_only)) comparer_.request(queues.context);
  return true;
}

Mover::Result Mover::run(const Context& context, std::span<const Swap> swaps, std::int64_t room) {
  Result result;
  const driver::InContext entered(cuda_, context.handle);
  const Queues* queues = swaps.empty() ? nullptr : queues_of(context.handle, swaps.size());
  if (queues == nullptr) return result;
  std::vector<Job> jobs;
  jobs.reserve(swaps.size());
  for (const Swap& swap : swaps) jobs.push_back({swap, queues->copied[jobs.size()]});
  // New snapshots take the place of the old ones.
  for (Job& job : jobs) {
    if (job.swap.snapshot_of_out != 0) job.dropped = !prepare(job, *queues, result);
  }
  Nanos started = 0;
  auto unfinished = jobs.begin();
  const auto finish_oldest = [&] {
    Job& job = *unfinished++;
    if (job.dropped) return;
    finish(job, *queues);
    result.copy_time = job.copied_at - started;
    if (job.swap.in == nullptr && !job.swap.out->vram) room += static_cast<std::int64_t>(job.swap.out->bytes);
  };
  for (auto job = jobs.begin(); job != jobs.end(); ++job) {
    const auto needs = static_cast<std::int64_t>(job->swap.out == nullptr ? job->swap.in->bytes : 0);
    while (needs != 0 && room < needs && unfinished != job) finish_oldest();
    job->dropped = job->dropped || (needs != 0 && room < needs) || !(job->vram || prepare(*job, *queues, result));
    if (job->dropped) continue;
    room -= needs;
    job->in_unmapped = job->swap.in != nullptr && unmap(*job->swap.in);
    if (started == 0) started = read_clock();
    job->queued = (job->swap.in == nullptr || job->in_unmapped) && enqueue(*job, *queues, result);
  }
  while (unfinished != jobs.end()) finish_oldest();
  return result;
}

}  // namespace unstall::spill
