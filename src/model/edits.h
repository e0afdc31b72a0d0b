// How each fix changes a scenario. All touch only nodes inside steps, and give how many places they changed.
#pragma once

#include "model/fix.h"
#include "model/replay.h"

namespace unstall {

/// A scenario while fixes are applied to it.
struct Editor {
  const Model& model;
  Scenario& scenario;
  bool recorded = true;        // false: what a fix adds is costed as if no recorder ran
  std::vector<bool> selected;  // the paths of the current fix
  bool names_a_scope = false;

  bool selects(const Node& node) const { return node.in_step && selected[node.path]; }

  /// The part of a host node's lead that lies in the selected ranges.
  Nanos selected_lead(NodeId id) const;

  /// Never below zero. Gives what was taken.
  static Nanos shorten(Nanos& time, Nanos by);

  /// The wait that belongs to a call node, or kNone.
  NodeId wait_of(NodeId call) const;

  void remove_work(NodeId id);
  void remove_call(NodeId id);
};

/// A gap up to this long is the ordinary cost of getting from one launch to the next.
Nanos longest_dispatch_gap(const Graph& graph);

/// Longer than this, a gap between launches is the host's own work wherever it lies.
Nanos longest_glue(const Graph& graph);

/// Whether part of the gap before `node` could be moved off the thread. A framework's way to its own launch cannot.
bool is_host_work(const Model& model, const Node& node, const Slice& slice);

/// Whether `no-sync` would act on this wait. Only pinning frees the host from a large pageable upload.
bool is_blocking_sync(const Model& model, NodeId wait);

bool is_pageable_copy(const Work& work);

/// The driver passes smaller ones through a buffer of its own at once; if they stall, it is as syncs.
inline bool is_large_pageable_copy(const Work& work) { return is_pageable_copy(work) && work.bytes > (64U << 10U); }

/// The time that went into loading, compiling and setting up code, in or before each call node that had any.
std::vector<std::pair<NodeId, Nanos>> first_use_costs(const Model& model);

std::size_t apply_fuse(Editor& editor);
std::size_t apply_graph(Editor& editor);
std::size_t apply_no_sync(Editor& editor);
std::size_t apply_offload_host(Editor& editor);
std::size_t apply_pin(Editor& editor, std::optional<double> gb_per_s);
std::size_t apply_pool(Editor& editor);
std::size_t apply_prewarm(Editor& editor);
void remove_recorder_cost(Editor& editor);

/// For `speedup`, `occupancy` and `balance`.
std::size_t apply_to_kernels(Editor& editor, const Fix& fix);

/// By string id: the kernels that a target names, by their full, short or bare name.
std::vector<bool> select_kernels(const Process& process, std::string_view target);

}  // namespace unstall
