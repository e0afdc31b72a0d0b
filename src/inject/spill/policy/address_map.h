#pragma once

#include <map>
#include <optional>
#include <span>

#include "inject/spill/policy/launch.h"

namespace unstall::spill {

/// A word of a kernel's arguments that may be an address.
struct Pointer {
  std::uint32_t slot = 0;
  Address address = 0;
  std::uint32_t kernels = 0;  // in a graph, those that have it; the pointers are then in order of address
};

/// Finds the chunks behind a kernel's pointers. An argument gives only where an array starts, and frameworks cut many
/// arrays out of one allocation, so unless its allocator has said more, an array is taken to end where the next one
/// that is in use starts.
class AddressMap {
 public:
  /// `joins` says that an array may run into this chunk from one that ends at `address`.
  void add(Address address, Bytes bytes, ChunkId chunk, bool joins);
  void remove(Address address);

  struct Place {
    Address address = 0;
    Bytes bytes = 0;
    ChunkId chunk = 0;
  };
  std::optional<Place> find(Address address) const;
  std::vector<Place> overlapping(Address address, Bytes bytes) const;

  /// An allocator has said where an array lies, which replaces the guess for pointers into it.
  void add_array(Address address, Bytes bytes);
  void remove_array(Address address) { arrays_.erase(address); }
  void forget_arrays() { arrays_.clear(); }

  /// A quick test that rejects most words, but not the end of an array.
  bool may_hold(Address address) const { return address >= lowest_ && address <= highest_; }

  /// Learns where arrays start, and replaces `operands`. A chunk is listed once, under the first slot that reaches it.
  void resolve(std::span<const Pointer> pointers, std::vector<Operand>& operands);

 private:
  struct Start {
    Bytes offset = 0;
    Tick seen = 0;  // 0 is never
    Tick gap = 0;   // the longest between two sightings
  };
  struct Span {
    Bytes bytes = 0;
    ChunkId chunk = 0;
    bool joins = false;
    Start first;
    Start last;
    Tick listed = 0;
    std::size_t listed_as = 0;  // among the operands
  };
  using Spans = std::map<Address, Span>;

  bool is_live(const Start& start, Tick visitor_gap) const;
  Tick note_start(Span& span, Bytes offset) const;
  void list(Spans::iterator span, const Pointer& pointer, Address end, std::vector<Operand>& operands) const;
  bool list_known_array(const Pointer& pointer, std::vector<Operand>& operands);
  void list_array(Spans::iterator span, const Pointer& pointer, Address next_array, std::vector<Operand>& operands);

  struct Array {
    Bytes bytes = 0;
  };

  Spans spans_;
  std::map<Address, Array> arrays_;
  Address lowest_ = UINT64_MAX;
  Address highest_ = 0;
  Tick now_ = 0;
  std::vector<std::pair<Spans::iterator, Pointer>> hits_;
};

}  // namespace unstall::spill
