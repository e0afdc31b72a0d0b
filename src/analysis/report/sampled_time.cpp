#include "analysis/report/sampled_time.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/report/stack_text.h"

namespace unstall {
namespace {

/// A Python stack is read while its thread runs on, so it loses its callers where a generator has just yielded. Such a
/// piece counts for the most sampled stack of the user's that passes through the file of the piece's outermost frame.
std::map<FrameId, Nanos> with_torn_stacks_mended(const Process& process, const std::map<FrameId, Nanos>& times) {
  // What a sampler notes of the thread's state is an innermost frame with no file.
  const auto state_of = [&](FrameId stack) {
    return process.frames[stack].file == 0 ? process.frames[stack].function : 0;
  };
  std::map<std::pair<StringId, StringId>, FrameId> passing_through;  // by state and file
  std::vector<FrameId> pieces;
  for (const auto& [stack, time] : times) {
    if (describe_stack(process, stack).source.empty()) {
      pieces.push_back(stack);
      continue;
    }
    for (FrameId id = stack; id != 0; id = process.frames[id].parent) {
      const Frame& frame = process.frames[id];
      if (frame.file == 0 || frame.module != 0) continue;
      FrameId& most = passing_through.try_emplace({state_of(stack), frame.file}, stack).first->second;
      if (time > times.at(most)) most = stack;
    }
  }
  std::map<FrameId, Nanos> mended = times;
  for (const FrameId piece : pieces) {
    const Frame* root = &process.frames[piece];
    while (root->parent != 0) root = &process.frames[root->parent];
    const auto whole = passing_through.find({state_of(piece), root->file});
    if (whole == passing_through.end()) continue;
    mended[whole->second] += times.at(piece);
    mended.erase(piece);
  }
  return mended;
}

}  // namespace

std::map<FrameId, Nanos> sampled_time(const Process& process, std::span<const HostSilence> silences) {
  std::map<FrameId, Nanos> times;
  for (const HostSilence& silence : silences) {
    std::vector<Sample> own;
    std::vector<Sample> others;
    for (auto sample = std::ranges::lower_bound(process.samples, silence.start, {}, &Sample::time);
         sample != process.samples.end() && sample->time < silence.end; ++sample)
      (sample->thread == silence.thread ? own : others).push_back(*sample);
    // A collection stops all threads, so any thread's sample of one counts.
    const std::vector<Sample>& chosen = own.empty() ? others : own;
    Nanos from = silence.start;
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      const Nanos until = i + 1 == chosen.size() ? silence.end : std::midpoint(chosen[i].time, chosen[i + 1].time);
      times[chosen[i].stack] += until - std::exchange(from, until);
    }
  }
  return with_torn_stacks_mended(process, times);
}

}  // namespace unstall
