#pragma once

#include "inject/spill/heap.h"

namespace unstall::spill {

/// Each aligned word of a kernel's arguments that equals `from` becomes `to`.
struct Redirect {
  Address from = 0;
  Address to = 0;
};

/// Finds out whether a kernel writes the same bits when it reads a copy of one allocation. It runs the launch as it is,
/// puts back what that wrote, and runs it redirected. Whatever the verdict, memory ends as after one plain launch.
///
/// Only the store's chunks can be put back. So there is no second run where the first changed other memory that the
/// arguments name, or a chunk that they do not. A write to a `__device__` variable cannot be seen, and happens twice.
class RedirectTrial {
 public:
  struct Subject {
    Context context;
    CUstream stream = nullptr;
    std::vector<Address> words;  // of the arguments
    std::function<CUresult(std::optional<Redirect>)> launch;
  };

  struct Verdict {
    std::optional<CUresult> launched;  // empty where the launch is still to be made
    const char* objection = nullptr;   // null where it passed
    bool is_final = false;             // another launch of the kernel would fare no better
  };

  RedirectTrial(const driver::Cuda& cuda, Store& store, const Heap& heap, Standstill& standstill,
                const Subject& subject)
      : cuda_(cuda), store_(store), heap_(heap), standstill_(standstill), subject_(subject) {}
  RedirectTrial(const RedirectTrial&) = delete;
  RedirectTrial& operator=(const RedirectTrial&) = delete;
  ~RedirectTrial();

  /// Needs the manager's lock, and the subject's context to be current.
  Verdict run(Redirect redirect);

 private:
  using Digests = std::map<ChunkId, std::uint64_t>;

  bool note_foreign(Address word);
  std::optional<std::vector<std::string>> read_foreign() const;
  Verdict prepare(Address source);
  Verdict compare_runs(Redirect redirect);
  std::optional<Digests> digests();
  bool copy_saved(bool back);
  bool is_saved_or_same(const Digests& before, const Digests& after) const;
  bool comes_to_rest();
  void launch_again_as_it_was(const Digests& before);

  const driver::Cuda& cuda_;
  Store& store_;
  const Heap& heap_;
  Standstill& standstill_;
  const Subject& subject_;
  CUevent ended_ = nullptr;
  std::map<ChunkId, std::optional<Backing>> saved_;
  std::map<Address, Bytes> foreign_;  // what the arguments name outside the store
};

}  // namespace unstall::spill
