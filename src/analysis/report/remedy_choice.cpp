#include "analysis/report/remedy_choice.h"

#include <algorithm>

#include "analysis/classify/toolchain.h"
#include "analysis/fixes/fix_table.h"
#include "base/text.h"

namespace unstall {
namespace {

// What a remedy may save of a family's time where no finding gives a figure.
constexpr double kOfConvolutionsByLayout = 0.2;
constexpr double kOfConvolutionsByTuning = 0.05;
constexpr double kOfProductsByHalf = 0.4;
constexpr double kOfUpdatesByFusing = 0.75;
constexpr double kOfKernelsByFusing = 0.5;
constexpr double kOfIdleTimeByFusing = 0.3;
constexpr double kOfIdleTimeByTheOptimizer = 0.1;
constexpr double kByAnAttentionSwitch = 0.05;  // of the step; the hook finds out whether there is one
// Launches of 10 µs each limit a step of under twice their time, which is where this passes the 3% worth a trial.
constexpr Nanos kStakeOfALaunch = 600;

bool is_in_loader(std::string_view name) { return contains(name, "DataLoader"); }

Nanos time_in_loaders(const Model& model) {
  const std::vector<bool> inside = model.paths.within(is_in_loader);
  Nanos total = 0;
  for (const auto& step : model.graph.steps) {
    for (NodeId id = step.begin + 1; id <= step.end; ++id) {
      for (const Slice& slice : model.graph.slices_of(id)) total += inside[slice.path] ? slice.time : 0;
    }
  }
  return total / std::max<Nanos>(1, std::ssize(model.graph.steps));
}

std::vector<std::string> remedies_for(const Finding& finding) {
  const std::string& kind = finding.kind;
  if (kind == "full-precision") return {"half", "tf32"};
  if (kind == "layout") return {"channels-last"};
  if (kind == "unfused-attention") return {"attention", "compile"};
  if (kind == "unfused-kernels") return {"compile"};
  if (kind == "tiny-kernels") return {"graph", "compile"};
  if (kind == "pageable-copy") return {"pin"};
  if (kind == "alloc-churn") return {"expandable-segments"};
  if (kind == "false-serialization") return {"connections"};
  if (kind == "repeated-setup" && contains(finding.advice, "cudnn_sdp")) return {"no-cudnn-attention"};
  if (kind == "host-gap" && contains(finding.advice, "workers")) return {"workers"};
  return {};
}

}  // namespace

std::map<std::string, RemedyProspect> remedy_prospects(const Report& report) {
  if (report.processes.empty()) return {};
  const ProcessReport& process = report.processes[report.focus];
  const StepSummary& steps = process.steps;
  const auto share_of = [&](std::initializer_list<Family> families) {
    Nanos time = 0;
    for (const GpuTime::Part& part : process.breakdown.families)
      time += std::ranges::any_of(families, [&](Family each) { return to_string(each) == part.name; }) ? part.time : 0;
    return ratio(time, steps.usual);
  };
  const double idle = 1 - steps.busy;
  const double convolutions = share_of({Family::convolution, Family::layout});
  const double fusable = share_of({Family::pointwise, Family::reduction, Family::normalisation});
  const Nanos launches = steps.groups.empty() ? 0 : static_cast<Nanos>(steps.groups.front().launches);
  std::map<std::string, RemedyProspect> prospects = {
      {"half", {0, {kHalf}}},
      {"tf32", {0, {kTf32}}},
      {"channels-last", {kOfConvolutionsByLayout * convolutions, {kChannelsLast}}},
      {"cudnn-benchmark", {kOfConvolutionsByTuning * convolutions}},
      {"attention", {kByAnAttentionSwitch, {kAttention}}},
      {"fused-optimizer", {kOfUpdatesByFusing * share_of({Family::optimizer}) + kOfIdleTimeByTheOptimizer * idle}},
      {"workers", {ratio(time_in_loaders(*process.model), steps.usual)}},
      {"pin", {kOfKernelsByFusing * share_of({Family::copies}), {kPin}}},
      {"compile", {kOfKernelsByFusing * fusable + kOfIdleTimeByFusing * idle, {kFuse}}},
      {"graph", {ratio(launches * kStakeOfALaunch, steps.usual), {kFuse, kGraph}}},
  };
  for (const Finding& finding : process.findings) {
    const Nanos saving = finding.saving + finding.once / std::max<Nanos>(1, std::ssize(steps.times));
    for (const std::string& name : remedies_for(finding)) {
      RemedyProspect& prospect = prospects[name];
      prospect.stake = std::max(prospect.stake, ratio(saving, steps.usual));
      if (prospect.fixes.empty() && finding.fix) prospect.fixes = {*finding.fix};
    }
  }
  // Once other remedies have made the host's part or the products' smaller, these come into play.
  const double products = share_of({Family::matrix, Family::convolution, Family::attention});
  prospects["half"].stake = std::max(prospects["half"].stake, kOfProductsByHalf * products);
  return prospects;
}

bool has_remedy(const Report& report) {
  if (report.processes.empty() || !report.processes[report.focus].model) return false;
  const ProcessReport& process = report.processes[report.focus];
  const Toolchain tools(process.model->process);
  // Chosen: a remedy for much less than the first finding would only distract from it.
  const Nanos least = process.findings.empty() ? 0 : process.findings.front().saving / 4;
  return process.model->process.platform == Platform::cuda &&
         std::ranges::any_of(process.findings, [&](const Finding& finding) {
           if (finding.saving <= least || remedies_for(finding).empty()) return false;
           return tools.has(Tool::pytorch) || (tools.has(Tool::jax) && finding.kind == "full-precision");
         });
}

}  // namespace unstall
