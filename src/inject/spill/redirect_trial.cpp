#include "inject/spill/redirect_trial.h"

#include <algorithm>
#include <cstdlib>

#include "base/say.h"

namespace unstall::spill {
namespace {

/// Chosen: host RAM for this much takes about a second to set up.
constexpr Bytes kMostSaved = 2 * kGiB;

constexpr Bytes kMostForeign = 256 * kMiB;

constexpr const char* kCouldNotTry = "it could not be tried out";

[[noreturn]] void end_program_after_trial(const char* what) {
  say(std::string("under --overlap, a kernel that was tried out with a redirected argument ") + what +
      ". The program cannot go on safely; run it without --overlap");
  std::abort();
}

}  // namespace

RedirectTrial::~RedirectTrial() {
  for (auto& [id, copy] : saved_) store_.physical().release(copy);
  if (ended_ != nullptr) cuda_.cuEventDestroy(ended_);
}

/// cuBLAS's arguments hold such addresses even where the program uses none.
bool RedirectTrial::note_foreign(Address word) {
  Address start = 0;
  std::size_t bytes = 0;
  unsigned is_managed = 0;
  if (cuda_.cuPointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, word) != CUDA_SUCCESS ||
      cuda_.cuPointerGetAttribute(&bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, word) != CUDA_SUCCESS ||
      cuda_.cuPointerGetAttribute(&is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, word) != CUDA_SUCCESS)
    return false;
  foreign_[start] = bytes;
  return is_managed == 0 && bytes <= kMostForeign;
}

std::optional<std::vector<std::string>> RedirectTrial::read_foreign() const {
  std::vector<std::string> contents;
  for (const auto& [start, bytes] : foreign_) {
    if (cuda_.cuMemcpyDtoH(contents.emplace_back(bytes, '\0').data(), start, bytes) != CUDA_SUCCESS)
      return std::nullopt;
  }
  return contents;
}

/// Makes room for a copy of each chunk that the arguments name, but for the allocation that is redirected.
RedirectTrial::Verdict RedirectTrial::prepare(Address source) {
  for (const Address word : subject_.words) {
    if (const Heap::Block* block = heap_.find(word)) {
      if (block == heap_.find(source)) continue;
      for (const ChunkId id : heap_.chunks_of(*block)) saved_.try_emplace(id);
    } else if (const std::optional<AddressMap::Place> place = store_.addresses().find(word)) {
      saved_.try_emplace(place->chunk);
    } else if (unsigned type = 0; cuda_.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, word) == 0) {
      if (!note_foreign(word)) return {.objection = "it is given managed memory, or much that unstall does not place"};
    }
  }
  Bytes bytes = 0;
  for (auto& [id, copy] : saved_) {
    if (store_[id].shared) return {.objection = "it is given memory that is shared"};
    bytes += store_[id].bytes;
  }
  if (bytes > kMostSaved) return {.objection = "the other allocations that it is given are too large to save"};
  for (auto& [id, copy] : saved_) {
    copy = store_.physical().on_host(subject_.context.device, store_[id].bytes);
    if (!copy || copy->alias == 0) return {.objection = kCouldNotTry};
  }
  return {.objection = cuda_.cuEventCreate(&ended_, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS ? nullptr : kCouldNotTry};
}

std::optional<RedirectTrial::Digests> RedirectTrial::digests() {
  Digests all;
  for (ChunkId id = 0; id < store_.id_limit(); ++id) {
    Chunk& chunk = store_[id];
    if (chunk.bytes == 0 || chunk.shared) continue;
    Backing& backing = chunk.vram ? *chunk.vram : *chunk.host;
    if (!store_.physical().ensure_alias(backing)) return std::nullopt;
    const auto digest =
        store_.comparer().digest({subject_.context.handle, subject_.stream, backing.alias, chunk.bytes});
    if (!digest) return std::nullopt;
    all[id] = *digest;
  }
  return all;
}

/// After `digests`, which has given each chunk its alias.
bool RedirectTrial::copy_saved(bool back) {
  const bool queued = std::ranges::all_of(saved_, [&](const auto& entry) {
    const Backing& chunk = store_[entry.first].backing();
    const Backing& copy = *entry.second;
    return cuda_.cuMemcpyAsync(back ? chunk.alias : copy.alias, back ? copy.alias : chunk.alias, chunk.bytes,
                               subject_.stream) == CUDA_SUCCESS;
  });
  return cuda_.cuStreamSynchronize(subject_.stream) == CUDA_SUCCESS && queued;
}

bool RedirectTrial::is_saved_or_same(const Digests& before, const Digests& after) const {
  return std::ranges::all_of(
      after, [&](const auto& entry) { return saved_.contains(entry.first) || before.at(entry.first) == entry.second; });
}

bool RedirectTrial::comes_to_rest() {
  CUresult state = cuda_.cuEventRecord(ended_, subject_.stream);
  const auto has_ended = [&] { return (state = cuda_.cuEventQuery(ended_)) != CUDA_ERROR_NOT_READY; };
  return state == CUDA_SUCCESS && wait_until(read_clock() + standstill_.patience(), has_ended) && state == CUDA_SUCCESS;
}

void RedirectTrial::launch_again_as_it_was(const Digests& before) {
  std::optional<Digests> restored;
  const auto put_back = [&] { return copy_saved(true) && (restored = digests()); };
  if (!wait_until(read_clock() + standstill_.patience(), put_back)) end_program_after_trial("could not be undone");
  if (restored != before) end_program_after_trial("wrote to memory that its arguments do not name");
  if (subject_.launch(std::nullopt) != CUDA_SUCCESS) end_program_after_trial("could not be launched again");
}

RedirectTrial::Verdict RedirectTrial::compare_runs(Redirect redirect) {
  const std::optional<Digests> before = digests();
  const auto foreign = read_foreign();
  if (!before || !foreign || !copy_saved(false)) return {.objection = kCouldNotTry};
  const CUresult launched = subject_.launch(std::nullopt);
  if (launched != CUDA_SUCCESS) return {launched, kCouldNotTry};
  if (!comes_to_rest()) return {launched, "it did not end in time", true};
  const std::optional<Digests> expected = digests();
  if (!expected) return {launched, kCouldNotTry};
  if (!is_saved_or_same(*before, *expected))
    return {launched, "it writes to that argument, or to memory that its arguments do not name", true};
  // Not final, since the writer may be a thread of the host.
  if (read_foreign() != foreign) return {launched, "it writes to pinned or other memory that unstall does not place"};
  if (expected == before) return {launched, "it changed no memory, so there was nothing to compare"};

  std::optional<Digests> found;
  if (copy_saved(true) && subject_.launch(redirect) == CUDA_SUCCESS) {
    if (!comes_to_rest()) end_program_after_trial("faulted or hung");
    found = digests();
  }
  if (found == expected) return {launched};
  launch_again_as_it_was(*before);
  return found ? Verdict{launched, "its results were not the same in a second run", true}
               : Verdict{launched, kCouldNotTry};
}

RedirectTrial::Verdict RedirectTrial::run(Redirect redirect) {
  Verdict verdict = prepare(redirect.from);
  if (verdict.objection != nullptr) return verdict;
  if (!standstill_.run([&] { verdict = compare_runs(redirect); })) verdict.objection = kCouldNotTry;
  return verdict;
}

}  // namespace unstall::spill
