#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "analysis/report/prediction.h"
#include "analysis/report/remedy_choice.h"
#include "base/errors.h"
#include "base/replacement.h"
#include "base/word_lists.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/step_finder.h"
#include "output/json/json.h"
#include "output/terminal/trials.h"
#include "runner/apply/remedies.h"
#include "runner/child.h"
#include "runner/trials/search.h"

namespace unstall {
namespace {

constexpr Nanos kTimeForTheSearch = 15 * 60 * kSecond;

/// The recording and its report, which predictions need alive.
struct Study {
  Trace trace;
  Report report;
  std::map<std::string, RemedyProspect> prospects;

  std::optional<double> share_left(const std::vector<std::string>& remedies) {
    const Model& model = *report.processes[report.focus].model;
    std::vector<Fix> fixes;
    std::optional<double> left;
    double before = 1;
    for (const std::string& remedy : remedies) {
      before = std::exchange(left, std::nullopt).value_or(before);
      for (const Fix& fix : prospects[remedy].fixes) {
        if (std::ranges::find(fixes, fix) == fixes.end()) fixes.push_back(fix);
        try {
          const Prediction prediction = predict(model, fixes);
          left = ratio(prediction.predicted_unrecorded, prediction.measured_unrecorded);
        } catch (const UsageError&) {
          std::erase(fixes, fix);
        }
      }
    }
    return left ? std::optional(ratio(*left, before)) : std::nullopt;
  }
};

Prospects study_recording(const std::string& path) {
  const auto study = std::make_shared<Study>();
  study->trace = load_with_progress({path}, {});
  study->report = make_report(study->trace, {.all = true});
  if (study->report.processes.empty()) return {};
  study->prospects = remedy_prospects(study->report);
  Prospects prospects{
      .predict = [study](const std::vector<std::string>& remedies) { return study->share_left(remedies); }};
  for (const auto& [name, prospect] : study->prospects) prospects.stakes[name] = prospect.stake;
  return prospects;
}

/// The search ended the recorded run itself, once it had enough steps.
std::string report_of_recording(const std::string& path) {
  Trace trace = load_with_progress({path}, {});
  trace.warnings.remove("not-closed");
  return report_text(make_report(trace, {}), {.traces = {path}, .command = ""}, STDOUT_FILENO);
}

std::string make_folder_for_logs(const std::string& wanted) {
  std::string folder = wanted.empty() ? fmt::format("unstall-try-{}", getpid()) : wanted;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  errno = error.value();
  if (error) fail_to_write(folder);
  require_output(folder + "/recording.unstall", OutputKind::trace, {});
  return folder;
}

}  // namespace

int run_try(const RecordOptions& options, const TryOptions& trying) {
  const SearchOptions search{
      options.command, checked_remedies(trying.only),           checked_remedies(trying.skip),
      trying.exact,    trying.time.value_or(kTimeForTheSearch), make_folder_for_logs(options.output)};
  say(
      fmt::format("this runs the command many times, for up to {}, and ends each run early, as Ctrl-C would. It may "
                  "write or replace its checkpoints and logs each time. Its output goes to {}/",
                  time_text(search.time), search.folder));
  std::optional<TrialOutcome> first;
  const auto show = [&](const TrialOutcome& trial) {
    if (!first) first = trial;
    say(describe_trial(trial, *first));
  };
  TrialGround ground;
  TryResult result;
  try {
    result = search_remedies(ground, search, {find_steps_of_watched, study_recording, show});
  } catch (const CannotRun&) {
    std::error_code ignored;
    std::filesystem::remove(search.folder + "/1-as-written.log", ignored);
    if (options.output.empty()) std::filesystem::remove(search.folder, ignored);
    throw;
  }
  print_result(options.read.json ? to_json_text(result)
                                 : draw_trials(result, shell_words(options.command), Screen::of(STDOUT_FILENO)));
  if (ground.interruption() != 0) return 128 + ground.interruption();
  if (result.kept.empty() && !result.recording.empty() && !options.read.json)
    print_result("\n" + report_of_recording(result.recording));
  return kFine;
}

}  // namespace unstall
