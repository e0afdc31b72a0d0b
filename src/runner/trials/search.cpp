#include "runner/trials/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/errors.h"
#include "base/say.h"
#include "base/word_lists.h"
#include "runner/apply/remedies.h"
#include "runner/recording.h"
#include "runner/trials/drift.h"

namespace unstall {
namespace {

constexpr double kSmallestGain = 0.03;
constexpr double kSureGain = 0.2;        // two runs of one program that waits for the host can differ by nearly this
constexpr double kErrorsOfAGain = 3;     // standard ones
constexpr double kNewBottleneck = 0.75;  // of the step at which a remedy did not help
constexpr double kMostOfAPrediction = 0.6;
constexpr double kOtherLoop = 0.4;  // by the number of its turns
constexpr std::size_t kFewestSteps = 3;

std::string name_of_step(const std::string& kind) {
  if (kind == "update") return "from one update of the weights to the next";
  if (kind == "backward") return "from one backward pass to the next";
  if (kind.starts_with("wait ")) return "from one wait for a result to the next, at " + kind.substr(kind.find(' ') + 1);
  return kind.empty() ? "one turn of the loop that its launches repeat" : "from one call of the model to the next";
}

std::string name_of_run(const TrialPlan& plan) {
  if (!plan.remedies.empty()) return "with " + join_words(plan.remedies, ",");
  return plan.recorder.empty() ? "the program as written" : "it under the recorder";
}

bool is_among(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

class RemedySearch {
 public:
  RemedySearch(TrialGround& ground, const SearchOptions& options, const SearchHelp& help)
      : ground_(ground), options_(options), help_(help), deadline_(read_clock() + options.time) {}

  TryResult run() {
    const bool has_steps = measure_baseline();
    if (may_go_on()) record();
    if (!has_steps) return result_;
    list_candidates();
    for (Candidate* next = nullptr; may_go_on() && (next = next_candidate()) != nullptr;) try_on_top(*next);
    if (!result_.kept.empty() && ground_.interruption() == 0) measure_baseline_again();
    if (ground_.interruption() != 0) result_.note = "the search was interrupted";
    if (result_.note.empty() && next_candidate() != nullptr) result_.note = "--time ran out before all was tried";
    for (const Candidate& candidate : candidates_) {
      if (candidate.tries == 0) result_.not_tried.push_back({.name = candidate.name, .reason = why_not(candidate)});
    }
    return result_;
  }

 private:
  struct Candidate {
    std::string name;
    double stake = 0;
    int tries = 0;
    Nanos retry_below = 0;
  };

  /// The last baseline needs its time too.
  Nanos trial_deadline() const { return deadline_ - (result_.kept.empty() ? 0 : baseline_wall_); }
  bool may_go_on() const { return ground_.interruption() == 0 && read_clock() + baseline_wall_ < trial_deadline(); }

  TrialRun launch(TrialPlan plan, TrialOutcome& outcome, const char* suffix = "") {
    say("running " + name_of_run(plan) + suffix);
    const std::string name =
        plan.remedies.empty() ? plan.recorder.empty() ? "as-written" : "recording" : plan.remedies.back();
    plan.log = options_.folder + "/" + std::to_string(++runs_) + "-" + name + ".log";
    if (plan.deadline == 0) plan.deadline = trial_deadline();
    if (runs_ > 1 && baseline_.pace.count >= kFewestSteps) plan.baseline = &baseline_;
    TrialRun run = run_trial(ground_, options_.command, plan, help_.find_steps);
    outcome = {.remedies = plan.remedies,
               .verdict = "baseline",
               .log = plan.log,
               .step = run.pace.step,
               .noise = run.pace.noise,
               .start_up = run.start_up,
               .vram = run.vram};
    return run;
  }

  void publish(const TrialOutcome& outcome) {
    result_.trials.push_back(outcome);
    help_.on_trial(outcome);
  }

  bool measure_baseline() {
    const Nanos start = read_clock();
    TrialOutcome outcome;
    baseline_ = launch({.surveyed = remedy_names()}, outcome);
    baseline_wall_ = read_clock() - start;
    if (baseline_.end == TrialRun::End::crashed)
      throw UsageError("the program does not run as written: " + baseline_.failure + " (see " + outcome.log + ")");
    if (baseline_.pace.count < kFewestSteps) {
      result_.note = baseline_.end == TrialRun::End::interrupted   ? "the search was interrupted"
                     : baseline_.end == TrialRun::End::out_of_time ? "the program made no steps within --time"
                                                                   : "the program has no repeating steps to time";
      return false;
    }
    result_.step_name = name_of_step(baseline_.step_kind);
    result_.baseline = result_.best = fastest_of_best_ = outcome.step;
    best_noise_ = outcome.noise;
    publish(outcome);
    return true;
  }

  void record() {
    const std::string path = options_.folder + "/recording.unstall";
    {
      Recording recording(path);
      recording.begin();
      TrialPlan plan{.recorder = recording.environment()};
      plan.recorder[recorder::kNoCodeVariable] = "1";
      TrialOutcome ignored;
      const TrialRun run = launch(plan, ignored);
      own_drift_ = drift_between(baseline_.results, run.results);
      if (recording.join_parts().parts == 0 || ground_.interruption() != 0) return;
    }
    result_.recording = path;
    prospects_ = help_.study(path);
  }

  void list_candidates() {
    for (const RemedyEffect& effect : baseline_.effects) {
      const bool asked = is_among(options_.only, effect.name);
      if ((!options_.only.empty() && !asked) || is_among(options_.skip, effect.name)) continue;
      const double stake = prospects_.stakes[effect.name];
      if (options_.exact && !remedy_named(effect.name).is_exact) {
        result_.not_tried.push_back({.name = effect.name, .reason = "they may change the numerics (--exact)"});
      } else if (effect.edits.empty() && (asked || stake >= kSmallestGain)) {
        result_.not_tried.push_back(effect);
      } else {
        candidates_.push_back({effect.name, effect.edits.empty() ? 0 : stake + (asked || is_blind(effect) ? 1 : 0)});
      }
    }
    // What compiles comes last, so that the others' trials start quickly. The type decides what a layout gains.
    // A loader that starves the GPU hides every other gain.
    const bool starves = share_left_by("workers") < share_left_by("half");
    std::ranges::stable_sort(candidates_, {}, [&](const Candidate& each) {
      const int stage = each.name == "workers" && starves       ? -1
                        : each.name == "graph"                  ? 4
                        : each.name == "compile"                ? 3
                        : remedy_named(each.name).starts_slowly ? 2
                        : each.name == "half"                   ? 0
                                                                : 1;
      return std::pair(stage, -each.stake);
    });
  }

  double share_left_by(const std::string& remedy) const {
    return prospects_.predict ? prospects_.predict({remedy}).value_or(1) : 1;
  }

  /// With no recording to go by, each that fits the program is tried.
  bool is_blind(const RemedyEffect& effect) const {
    return !prospects_.predict && remedy_named(effect.name).variable == nullptr;
  }

  bool is_outdone_by_half(const Candidate& candidate) const {
    return candidate.name == "tf32" && half_did_its_part_ && is_among(result_.kept_names(), "half") &&
           !is_among(options_.only, "tf32");
  }

  bool is_worth_a_trial(const Candidate& candidate) const {
    if (is_outdone_by_half(candidate)) return false;
    return candidate.stake >= kSmallestGain * ratio(result_.best, result_.baseline);
  }

  std::string why_not(const Candidate& candidate) const {
    if (is_outdone_by_half(candidate)) return "half does more";
    if (!is_worth_a_trial(candidate)) return "nothing in the trace calls for them";
    return ground_.interruption() != 0 ? "the search was interrupted" : "--time ran out";
  }

  Candidate* next_candidate() {
    for (const int tries : {0, 1}) {
      for (Candidate& candidate : candidates_) {
        if (candidate.tries == tries && is_worth_a_trial(candidate) &&
            (tries == 0 || result_.best < candidate.retry_below))
          return &candidate;
      }
    }
    return nullptr;
  }

  /// Sets the verdict where the run, or its results, rule the remedy out.
  bool is_sound(const TrialRun& run, TrialOutcome& outcome) const {
    const auto reject = [&](const char* verdict, std::string reason) {
      outcome.verdict = verdict;
      outcome.reason = std::move(reason);
      return false;
    };
    const RemedyEffect& effect = run.effects.back();
    if (run.end == TrialRun::End::crashed) return reject("crashed", run.failure);
    if (run.end == TrialRun::End::hung) return reject("hung", "its steps stopped, or never began");
    const std::optional<Drift> drift = drift_between(baseline_.results, run.results);
    if (drift) outcome.drift = drift->share;
    if (drift) outcome.checked = drift->of_losses ? "loss" : "outputs";
    if (drift && drift->has_new_nan) return reject("nan", "it gives a NaN or an infinity");
    if (run.end == TrialRun::End::out_of_time) return reject("unfinished", "--time ran out");
    if (run.end == TrialRun::End::interrupted) return reject("unfinished", "it was interrupted");
    if (effect.edits.empty() || effect.failed) return reject("no-effect", effect.reason);
    if (run.pace.count < kFewestSteps ||
        (run.end == TrialRun::End::finished && 2 * run.pace.count < baseline_.pace.count))
      return reject("crashed", "it ended after fewer steps than the program as written");
    const bool both_finished = run.end == TrialRun::End::finished && baseline_.end == TrialRun::End::finished;
    if (run.step_kind.empty() && both_finished &&
        std::abs(ratio(run.pace.count, baseline_.pace.count) - 1) > kOtherLoop)
      return reject("unchecked", "the loop that was timed is not the same as without it");
    const auto allowed =
        drift ? allowed_drift(*drift, own_drift_, is_among(outcome.remedies, "workers")) : std::nullopt;
    if (allowed && drift->share > *allowed)
      return reject("drift", "it moves the " + outcome.checked + " by " + percent_text(drift->share) + ", where " +
                                 percent_text(*allowed) + " is allowed");
    if (!allowed) outcome.checked.clear();
    return true;
  }

  bool is_gain(Nanos step, Nanos noise) const {
    const double needed = std::max(kSmallestGain * static_cast<double>(fastest_of_best_),
                                   kErrorsOfAGain * std::hypot(noise, best_noise_));
    return static_cast<double>(fastest_of_best_ - step) > needed;
  }

  /// A small gain must hold between the slower of two runs with the remedy and the faster of two without.
  bool confirm(TrialOutcome& outcome) {
    TrialOutcome again;
    if (!best_is_confirmed_ && may_go_on()) {
      const TrialRun run = launch({.remedies = result_.kept_names()}, again, " again");
      if (run.end > TrialRun::End::finished) return false;
      best_is_confirmed_ = true;
      fastest_of_best_ = std::min(fastest_of_best_, again.step);
    }
    if (!is_gain(outcome.step, outcome.noise) || !may_go_on()) return false;
    const TrialRun run = launch({.remedies = outcome.remedies}, again, " again");
    if (!is_sound(run, again) || !is_gain(again.step, again.noise)) return false;
    fastest_of_best_ = std::min(outcome.step, again.step);
    outcome.noise = std::max({outcome.noise, again.noise, std::abs(outcome.step - again.step) / 2});
    outcome.step = std::midpoint(outcome.step, again.step);
    return true;
  }

  void try_on_top(Candidate& candidate) {
    ++candidate.tries;
    std::vector<std::string> remedies = result_.kept_names();
    remedies.push_back(candidate.name);
    TrialOutcome outcome;
    const TrialRun run = launch({.remedies = remedies}, outcome);
    if (const std::optional<double> left = prospects_.predict ? prospects_.predict(remedies) : std::nullopt)
      outcome.predicted = scaled(result_.best, *left);
    if (!is_sound(run, outcome)) return publish(outcome);
    const bool gains = is_gain(outcome.step, outcome.noise);
    const bool is_small = ratio(outcome.step, fastest_of_best_) > 1 - kSureGain;
    if (gains && outcome.checked.empty() && !remedy_named(candidate.name).is_exact) {
      outcome.verdict = "unchecked";
      outcome.reason = "no loss or output could be compared, so check the results yourself";
    } else if (gains && (!is_small || confirm(outcome))) {
      keep(run, outcome, is_small);
    } else {
      outcome.verdict = ratio(outcome.step, result_.best) > 1 + kSmallestGain ? "slower" : "no-gain";
      if (gains)
        outcome.reason =
            may_go_on() ? "a second run did not bear the gain out" : "no time was left to confirm the gain";
      candidate.retry_below = scaled(result_.best, kNewBottleneck);
    }
    publish(outcome);
  }

  void keep(const TrialRun& run, TrialOutcome& outcome, bool confirmed) {
    outcome.verdict = "kept";
    if (outcome.remedies.back() == "half") {
      half_did_its_part_ = outcome.predicted == 0 ||
                           ratio(result_.best - outcome.step, result_.best - outcome.predicted) > kMostOfAPrediction;
    }
    result_.kept.clear();
    for (const RemedyEffect& effect : run.effects) {
      if (!effect.edits.empty()) {
        result_.kept.push_back(effect);
      } else {
        outcome.reason +=
            (outcome.reason.empty() ? "" : "; ") + effect.name + " is dropped, since now " + effect.reason;
      }
    }
    result_.best = outcome.step;
    best_noise_ = outcome.noise;
    best_is_confirmed_ = confirmed;
    if (!confirmed) fastest_of_best_ = outcome.step;
  }

  /// The machine may have become faster meanwhile, as when a cache has filled.
  void measure_baseline_again() {
    TrialOutcome outcome;
    const TrialRun run = launch({.deadline = deadline_}, outcome, " again");
    if (run.end > TrialRun::End::finished || run.pace.count < kFewestSteps) {
      result_.note = run.end == TrialRun::End::out_of_time
                         ? "--time ran out before the program as written was measured again at the end"
                         : "the program as written could not be measured again at the end";
      return;
    }
    if (const std::optional<Drift> drift = drift_between(baseline_.results, run.results)) outcome.drift = drift->share;
    publish(outcome);
    if (std::abs(ratio(outcome.step, result_.baseline) - 1) > kSureGain)
      result_.note = "the two runs as written differ much, so the figures are rough; is the machine shared?";
    fastest_of_best_ = result_.baseline = std::min(result_.baseline, outcome.step);
    if (is_gain(result_.best, outcome.noise)) return;
    result_.note = "the program as written has become as fast, so the gain was not the remedies'";
    result_.best = result_.baseline;
    result_.kept.clear();
  }

  TrialGround& ground_;
  const SearchOptions& options_;
  const SearchHelp& help_;
  Nanos deadline_;
  int runs_ = 0;
  TryResult result_;
  TrialRun baseline_;
  Nanos baseline_wall_ = 0;
  std::optional<Drift> own_drift_;
  Prospects prospects_;
  std::vector<Candidate> candidates_;
  Nanos fastest_of_best_ = 0;  // of the runs with the remedies kept so far
  Nanos best_noise_ = 0;
  bool best_is_confirmed_ = false;
  bool half_did_its_part_ = false;
};

}  // namespace

TryResult search_remedies(TrialGround& ground, const SearchOptions& options, const SearchHelp& help) {
  return RemedySearch(ground, options, help).run();
}

}  // namespace unstall
