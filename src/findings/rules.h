#pragma once

#include <vector>

#include "findings/finding.h"
#include "findings/own_kernels.h"
#include "model/simulator.h"

namespace unstall {

/// Whose terms the advice is given in.
enum class Framework : std::uint8_t { cuda, pytorch, cupy, jax };

/// What a rule has to work with.
struct Context {
  const Model& model;
  Simulator& simulator;
  Nanos threshold = 0;  // the least saving of a step that is worth a finding
  Nanos watchdog = 0;
  Framework framework = Framework::cuda;

  std::size_t cold_steps = 0;  // the first ones, which are far slower than the rest
  Nanos idle = 0;              // how long a usual step leaves the GPU with no work at all

  std::vector<OwnKernel> own_kernels;  // the heaviest, as recorded, so the same in every round of a plan

  /// Whether a node is evidence of what a usual step does.
  bool counts(const Node& node) const {
    return node.in_step && &node >= &model.graph.nodes[model.graph.steps[cold_steps].begin];
  }
  double per_step(double total) const { return ratio(total, model.steps.list.size() - cold_steps); }
  bool is_worth_it(Nanos total) const { return per_step(static_cast<double>(total)) >= static_cast<double>(threshold); }

  /// " a step", or nothing where the whole run is the step.
  std::string_view a_step() const { return model.steps.source == StepSource::whole ? "" : " a step"; }
};

using Findings = std::vector<Finding>;

Findings find_tiny_kernels(const Context& context);
Findings find_blocking_syncs(const Context& context);
Findings find_host_gaps(const Context& context);
Findings find_pageable_copies(const Context& context);
Findings find_alloc_churn(const Context& context);
Findings find_false_serialization(const Context& context);
Findings find_partial_waves(const Context& context);
Findings find_long_tails(const Context& context);
Findings find_low_occupancy(const Context& context);
Findings find_first_use(const Context& context);
Findings find_watchdog_hazards(const Context& context);

}  // namespace unstall
