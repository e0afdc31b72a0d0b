// The few figures that a trace cannot supply. They come from bench/recorder_overhead.py and bench/graph_costs.py;
// docs/figures.md has the runs.
#pragma once

#include "model/model.h"

namespace unstall {

struct GraphCosts {
  Nanos launch = 0;           // of the host, for any graph
  Nanos launch_per_node = 0;  // a recorder's bookkeeping
  Nanos between_nodes = 0;    // on the GPU
};

/// `recorder` is empty for a program that runs unrecorded.
GraphCosts graph_costs(std::optional<Recorder> recorder, const Latencies& latencies);

/// What a recorder adds to a call and the way to it: this share of their time, up to a limit.
struct RecorderCost {
  double share = 0;
  Nanos most = 0;
};
RecorderCost recorder_cost(const Process& process);

/// In GB/s: what a probe measured, or this trace's own large pinned copies, or else the card's generation as a rule.
double pinned_rate(const Model& model, Direction direction);

}  // namespace unstall
