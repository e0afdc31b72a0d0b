#pragma once

#include <optional>
#include <span>

#include "inject/spill/policy/launch.h"

namespace unstall::spill {

/// Finds the place, one turn of the program's loop ago, at which the same kernels ran on the same chunks, and expects
/// what followed there. Unlike UseHistory it can follow a chunk that holds many tensors in turn, as in training.
/// Times are counts of launches from the one in hand.
class Foresight {
 public:
  void begin(const Launch& launch);

  /// For each chunk that the launch uses, with what that would cost if the chunk were outside.
  void note(ChunkId id, double ns_per_byte);
  void forget(ChunkId id);

  /// Most of the last launches were as expected. The rest of this class means nothing otherwise.
  bool is_sure() const;
  Tick turn() const { return turn_; }

  /// Until the chunk's next use. It is over a turn for one that the loop does not use, and grows as that lies idle.
  Tick wait(ChunkId id) const;

  std::size_t uses_in_a_turn(ChunkId id) const { return coming(id).size(); }

  /// When the chunk's next uses, which must follow closely on each other, will together have cost `ns_per_byte`.
  std::optional<Tick> when_uses_cost(ChunkId id, double ns_per_byte) const;

 private:
  struct Use {
    Tick time = 0;
    double ns_per_byte = 0;
  };

  std::uint32_t key_at(Tick time) const { return keys_[time % keys_.size()]; }
  std::uint64_t hits_with(Tick turn) const;
  std::span<const Use> coming(ChunkId id) const;

  std::vector<std::uint32_t> keys_;     // a ring of the latest launches
  std::vector<Tick> last_seen_;         // by a hash of a few launches in a row
  std::vector<std::vector<Use>> uses_;  // by chunk
  Tick now_ = 0;
  Tick turn_ = 0;
  Tick longest_turn_ = 0;
  std::uint64_t hits_ = 0;  // a bit for each of the last launches that was as expected, the latest lowest
};

}  // namespace unstall::spill
