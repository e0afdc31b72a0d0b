#include "runner/apply/applied_remedies.h"

#include <fstream>

#include "base/say.h"
#include "base/word_lists.h"
#include "runner/apply/remedies.h"
#include "runner/installation.h"

namespace unstall {
namespace {

constexpr const char* kJournalFile = "journal";

std::string value_of(const char* variable) {
  const char* value = variable == nullptr ? nullptr : std::getenv(variable);
  return value == nullptr ? "" : value;
}

}  // namespace

AppliedRemedies::AppliedRemedies(std::vector<std::string> applied, const std::vector<std::string>& surveyed,
                                 const std::string& trial)
    : names_(std::move(applied)) {
  environment_ = {{"UNSTALL_APPLY", join_words(names_, ",")},
                  {"UNSTALL_SURVEY", join_words(surveyed, ",")},
                  {"UNSTALL_TRIAL", trial},
                  {"UNSTALL_JOURNAL", folder_.file(kJournalFile)}};
  const std::size_t applied_count = names_.size();
  names_.insert(names_.end(), surveyed.begin(), surveyed.end());
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const Remedy& remedy = remedy_named(names_[i]);
    if (remedy.variable == nullptr) continue;
    RemedyEffect& effect = journal_.effects[names_[i]];
    if (!value_of(remedy.variable).empty() || !value_of(remedy.synonym).empty()) {
      effect.reason = std::string(remedy.variable) + " is set already";
      continue;
    }
    effect.edits = {{std::string("Set ") + remedy.variable + "=" + remedy.value + " in the environment"}};
    if (i < applied_count) environment_[remedy.variable] = remedy.value;
  }
  std::ofstream(folder_.file(kJournalFile)).flush();
  std::string hook = injected_library("python");
  if (!std::filesystem::exists(hook)) say("this installation lacks " + hook + ", so Python programs run as they are");
  if (contains(hook, ":")) {
    // PYTHONPATH has no way to quote one.
    std::filesystem::create_directory_symlink(hook, folder_.file("python"));
    hook = folder_.file("python");
  }
  const std::string others = value_of("PYTHONPATH");
  environment_["PYTHONPATH"] = others.empty() ? hook : hook + ":" + others;
}

const Journal& AppliedRemedies::journal() {
  journal_.read(folder_.file(kJournalFile));
  return journal_;
}

std::vector<RemedyEffect> AppliedRemedies::effects() {
  const bool has_torch = journal().frameworks.contains("torch");
  std::vector<RemedyEffect> effects;
  for (const std::string& name : names_) {
    RemedyEffect& effect = effects.emplace_back(journal_.effects[name]);
    effect.name = name;
    if (name == "expandable-segments" && !has_torch) effect.edits.clear();
    if (!effect.edits.empty() || !effect.reason.empty()) continue;
    const bool has_its_framework = has_torch || (name == "half" && journal_.frameworks.contains("jax"));
    effect.reason = has_its_framework             ? "the program has nothing that it applies to"
                    : journal_.frameworks.empty() ? "no process imported PyTorch, JAX or CuPy with unstall's PYTHONPATH"
                                                  : "it is for PyTorch";
  }
  return effects;
}

}  // namespace unstall
