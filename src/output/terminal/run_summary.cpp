#include "output/terminal/run_summary.h"

#include <fmt/core.h>

#include "base/json_parts.h"
#include "base/word_lists.h"

namespace unstall {
namespace {

std::string frame_verdict(const RunSummary& summary) {
  const SpillSummary& vram = *summary.vram;
  const std::string frame = time_text(*summary.frame);
  if (vram.peak_outside == 0) return "nothing crosses the link, so a frame of " + frame + " loses nothing to it";
  if (vram.turn_launches == 0)
    return "no loop was seen to use the memory in host RAM, so there is no verdict on frames";
  const std::string load = fmt::format("a frame (taken to be the loop of {}) reads about {} over the link, in {}",
                                       count_text(static_cast<double>(vram.turn_launches), "launch", "launches"),
                                       bytes_text(vram.turn_bytes), time_text(vram.turn_time));
  if (*summary.fits_frame())
    return fmt::format("{}: that fits in {}, and leaves {}", load, frame, time_text(*summary.frame - vram.turn_time));
  return fmt::format("{}: that cannot fit in {}, which allows {} at most", load, frame,
                     bytes_text(static_cast<double>(vram.turn_bytes) * ratio(*summary.frame, vram.turn_time)));
}

std::string describe_overlap(const SpillSummary& vram) {
  if (vram.redirected == 0)
    return "--overlap redirected nothing: it needs a loop on one stream that rereads its weights once a turn, "
           "with kernels that are too slow at reading them from host RAM";
  return fmt::format(
      "--overlap copied another {} in beside other work, for {}. Trying kernels out took {}; the wait for those copies "
      "was not timed",
      bytes_text(vram.bytes_prefetched), count_text(static_cast<double>(vram.redirected), "launch", "launches"),
      time_text(vram.trial_time));
}

void describe_spilling(const RunSummary& summary, std::vector<std::string>& lines) {
  const SpillSummary& vram = *summary.vram;
  if (vram.budget == 0 && vram.peak == 0) return;
  const std::string peak =
      fmt::format("the peak was {} with a budget of {}", bytes_text(vram.peak), bytes_text(vram.budget));
  if (vram.peak_outside == 0) {
    lines.push_back(peak + "; all of it stayed in VRAM");
  } else {
    lines.push_back(fmt::format("{}; up to {} was in host RAM", peak, bytes_text(vram.peak_outside)));
    lines.push_back(
        fmt::format("that cost about {}: {} moving {} in and {} out, {} reading in place, {} setting host RAM up{}",
                    time_text(vram.cost()), time_text(vram.move_time), bytes_text(vram.bytes_in),
                    bytes_text(vram.bytes_out), time_text(vram.in_place_time), time_text(vram.host_setup_time),
                    vram.drains_given_up == 0 ? "" : ", " + time_text(vram.drain_time_lost) + " waiting in vain"));
    if (vram.overlap) lines.push_back(describe_overlap(vram));
  }
  if (vram.placed_outside != 0)
    lines.push_back(bytes_text(vram.placed_outside) + " of buffers or textures could not move, and stayed in host RAM");
  if (vram.over_budget != 0)
    lines.push_back("render targets and shared memory must be in VRAM, and passed the budget by " +
                    bytes_text(vram.over_budget));
  if (vram.flush_unanswered)
    lines.emplace_back(
        "an allocation was refused so that PyTorch would empty its cache, and it did not ask again; add --keep-cache");
  if (summary.frame) lines.push_back(frame_verdict(summary));
}

std::string describe_prewarming(const PrewarmSummary& prewarm) {
  if (prewarm.pipeline_caches != 0 && prewarm.modules == 0) {
    return fmt::format(
        "prewarm: the plan's pipelines were loaded in {}; the driver found {} of the program's {} among them",
        time_text(prewarm.load_time), prewarm.hits, prewarm.hits + prewarm.unplanned);
  }
  return fmt::format(
      "prewarm: {}, {} ({} wanted too early, {} not in the plan); {} and {} were loaded in the background, in {}",
      count_text(static_cast<double>(prewarm.hits), "hit", "hits"),
      count_text(static_cast<double>(prewarm.late + prewarm.unplanned), "miss", "misses"), prewarm.late,
      prewarm.unplanned, count_text(static_cast<double>(prewarm.modules), "module", "modules"),
      count_text(static_cast<double>(prewarm.kernels), "kernel", "kernels"), time_text(prewarm.load_time));
}

void describe_remedies(const std::vector<RemedyEffect>& remedies, std::vector<std::string>& lines) {
  std::vector<std::string> applied;
  for (const RemedyEffect& remedy : remedies) {
    if (remedy.failed || remedy.edits.empty()) {
      lines.push_back(remedy.name + (remedy.failed ? " was given up: " : " never took effect: ") + remedy.reason);
    } else {
      applied.push_back(remedy.name);
    }
  }
  if (!applied.empty()) lines.push_back("applied " + join_words(applied, ", "));
}

Json remedy_json(const RemedyEffect& remedy) {
  const bool applied = !remedy.edits.empty() && !remedy.failed;
  return {{"name", remedy.name}, {"applied", applied}, {"reason", applied ? "" : remedy.reason}};
}

Json spilling_json(const RunSummary& summary) {
  const SpillSummary& vram = *summary.vram;
  return {{"budget_bytes", vram.budget},
          {"host_limit_bytes", vram.host_limit},
          {"peak_bytes", vram.peak},
          {"peak_host_bytes", vram.peak_outside},
          {"placed_on_host_bytes", vram.placed_outside},
          {"over_budget_bytes", vram.over_budget},
          {"moved_in_bytes", vram.bytes_in},
          {"moved_out_bytes", vram.bytes_out},
          {"moves", vram.moves},
          {"cost_ms", to_ms(vram.cost())},
          {"move_ms", to_ms(vram.move_time)},
          {"in_place_ms", to_ms(vram.in_place_time)},
          {"host_setup_ms", to_ms(vram.host_setup_time)},
          {"drains_given_up", vram.drains_given_up},
          {"drain_lost_ms", to_ms(vram.drain_time_lost)},
          {"refused_allocations", vram.refused},
          {"cache_flushes", vram.cache_flushes},
          {"redirected_launches", vram.redirected},
          {"prefetched_bytes", vram.bytes_prefetched},
          {"trial_ms", to_ms(vram.trial_time)},
          {"link_gb_s", vram.link_gb_s == 0 ? Json() : Json(vram.link_gb_s)},
          {"frame",
           {{"launches", vram.turn_launches},
            {"link_bytes", vram.turn_bytes},
            {"link_ms", to_ms(vram.turn_time)},
            {"frame_ms", summary.frame ? Json(to_ms(*summary.frame)) : Json()},
            {"fits", or_null(summary.fits_frame())}}}};
}

Json prewarming_json(const PrewarmSummary& prewarm) {
  return {{"hits", prewarm.hits},       {"misses", prewarm.late + prewarm.unplanned},
          {"late", prewarm.late},       {"unplanned", prewarm.unplanned},
          {"modules", prewarm.modules}, {"kernels", prewarm.kernels},
          {"stale", prewarm.stale},     {"load_ms", to_ms(prewarm.load_time)}};
}

}  // namespace

std::vector<std::string> describe_run(const RunSummary& summary) {
  std::vector<std::string> lines;
  describe_remedies(summary.remedies, lines);
  if (!summary.vram && !summary.prewarm) return lines;
  if (summary.processes == 0) {
    lines.emplace_back(
        "no fix was applied: the program never used CUDA or Vulkan, or cleared LD_PRELOAD before it did");
    return lines;
  }
  if (summary.vram) describe_spilling(summary, lines);
  if (summary.prewarm) lines.push_back(describe_prewarming(*summary.prewarm));
  return lines;
}

std::string to_json_text(const RunSummary& summary) {
  return text_of({{"schema", kSchema},
                  {"processes", summary.processes},
                  {"vram", summary.vram ? spilling_json(summary) : Json()},
                  {"prewarm", summary.prewarm ? prewarming_json(*summary.prewarm) : Json()},
                  {"remedies", list_of(summary.remedies, remedy_json)}});
}

}  // namespace unstall
