#include "output/terminal/trials.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/word_lists.h"

namespace unstall {
namespace {

constexpr std::size_t kRemedyColumn = 22;
constexpr Nanos kNotableDelay = 2 * kSecond;
constexpr double kNotableMemory = 0.1;

std::string label_of(const TrialOutcome& trial) {
  return trial.remedies.empty() ? "as written" : (trial.verdict == "kept" ? "+ " : "  ") + trial.remedies.back();
}

std::string remarks_on(const TrialOutcome& trial, const TrialOutcome& baseline) {
  if (trial.remedies.empty()) return trial.log == baseline.log ? "a step" : "at the end";
  std::vector<std::string> remarks;
  if (trial.verdict != "kept") {
    const bool has_log = is_any(trial.verdict, {"crashed", "hung", "nan", "drift"});
    const std::string head = has_log                        ? "rejected"
                             : trial.verdict == "slower"    ? "slower"
                             : trial.verdict == "no-gain"   ? "no gain beyond the noise"
                             : trial.verdict == "no-effect" ? "never took effect"
                                                            : "not kept";
    return head + (trial.reason.empty() ? "" : ": " + trial.reason) + (has_log ? " (" + trial.log + ")" : "");
  }
  if (trial.predicted != 0) remarks.push_back("predicted " + time_text(trial.predicted));
  if (!trial.checked.empty()) {
    const double percent = 100 * trial.drift.value_or(0);
    remarks.push_back(percent == 0 ? "same " + trial.checked
                                   : fmt::format("{} within {:.2g}%", trial.checked, std::max(percent, 0.001)));
  }
  if (trial.start_up - baseline.start_up > kNotableDelay)
    remarks.push_back("starts " + time_text(trial.start_up - baseline.start_up) + " later");
  const double more = static_cast<double>(trial.vram) - static_cast<double>(baseline.vram);
  if (ratio(std::abs(more), baseline.vram) > kNotableMemory)
    remarks.push_back(bytes_text(std::abs(more)) + (more > 0 ? " more VRAM" : " less VRAM"));
  if (!trial.reason.empty()) remarks.push_back(trial.reason);
  return join_words(remarks, "; ");
}

void draw_untried(const TryResult& result, Page& page) {
  std::vector<std::pair<std::string, std::vector<std::string>>> groups;
  for (const RemedyEffect& effect : result.not_tried) {
    auto group = std::ranges::find(groups, effect.reason, [](const auto& each) { return each.first; });
    if (group == groups.end()) group = groups.insert(group, {effect.reason, {}});
    group->second.push_back(effect.name);
  }
  for (const auto& [reason, names] : groups)
    page.paragraph("not tried: " + join_words(names, ", ") + " (" + reason + ")", 2, Style::faint);
}

void draw_edits(const TryResult& result, Page& page) {
  page.add("To keep it in your code:", Style::strong).end_line();
  const std::vector<std::string> names = result.kept_names();
  for (const RemedyEffect& effect : result.kept) {
    // A graph's mode of the compiler takes the place of the plain one.
    if (effect.name == "compile" && std::ranges::find(names, "graph") != names.end()) continue;
    for (const Edit& edit : effect.edits) {
      page.add("  " + (&edit == effect.edits.data() ? effect.name : ""), Style::plain, kRemedyColumn);
      if (!edit.place.empty()) {
        page.add(edit.place, Style::warning).add("  ").add(keep_start(edit.line, page.room()), Style::faint).end_line();
        page.add("", Style::plain, kRemedyColumn);
      }
      page.add(edit.how).end_line();
    }
  }
}

}  // namespace

std::string describe_trial(const TrialOutcome& trial, const TrialOutcome& baseline) {
  return fmt::format("{:<{}}{:>9}  {}", label_of(trial), kRemedyColumn, trial.step == 0 ? "-" : time_text(trial.step),
                     remarks_on(trial, baseline));
}

std::string draw_trials(const TryResult& result, const std::string& command, const Screen& screen) {
  Page page(screen);
  for (const TrialOutcome& trial : result.trials) {
    const Style style = trial.verdict == "kept" ? Style::good : trial.remedies.empty() ? Style::plain : Style::faint;
    page.add(describe_trial(trial, result.trials.front()), style).end_line();
  }
  const bool any_tried =
      std::ranges::any_of(result.trials, [](const TrialOutcome& each) { return !each.remedies.empty(); });
  draw_untried(result, page);
  page.end_line();
  if (!result.note.empty()) page.paragraph("Note: " + result.note + ".", 0, Style::warning);
  if (result.kept.empty()) {
    page.add(any_tried || !result.note.empty() ? "No remedy is recommended." : "No remedy applies to this program.",
             Style::strong)
        .end_line();
    return page.text();
  }
  page.add(fmt::format("{:.{}f} times faster.", ratio(result.baseline, result.best),
                       result.baseline < 2 * result.best ? 2 : 1),
           Style::strong);
  page.add("   unstall run --apply " + join_words(result.kept_names(), ",") + " -- " + command).end_line();
  draw_edits(result, page);
  const bool compared = std::ranges::any_of(
      result.trials, [](const TrialOutcome& each) { return each.verdict == "kept" && !each.checked.empty(); });
  page.paragraph(
      "A step is " + result.step_name +
          (compared ? ". Results were compared over the first steps only, which does not prove convergence or accuracy."
                    : ". No results could be compared, so only remedies that keep the numerics were kept."),
      0, Style::faint);
  return page.text();
}

}  // namespace unstall
