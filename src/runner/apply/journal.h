// What the hook in a Python program tells. Each line is a pid and these fields, with tabs between them:
//
//   framework NAME                       it has been imported
//   applied REMEDY HOW PLACE LINE        how to keep it, and at which of the user's lines
//   fits REMEDY HOW PLACE LINE           the same for one that is only surveyed
//   declined REMEDY REASON
//   failed REMEDY REASON                 after it was applied
//   trains                               an optimizer was made
//   prompt                               generate() begins an answer
//   step KIND TIME                       the GPU finished an "update", a "backward" pass, a call of "model N",
//                                        or what JAX waited for in a "wait PLACE"
//   result KIND INPUTS NUMBERS           of a "loss", of "model N", or of a "read" to the host
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/time.h"
#include "protocol/run_summary.h"

namespace unstall {

struct ResultSample {
  std::string inputs;
  std::vector<double> numbers;
};
using Results = std::map<std::string, std::vector<ResultSample>>;  // by kind

struct Journal {
  /// Takes in the lines that are new.
  void read(const std::string& path);

  std::set<std::string> frameworks;
  std::map<std::string, RemedyEffect> effects;
  bool trains = false;
  std::size_t prompts = 0;

  /// Of one process: the first to give a step of that kind, or a result.
  std::map<std::string, std::vector<Nanos>> step_ends;
  Results results;

 private:
  void take(const std::vector<std::string>& fields);

  std::streamoff offset_ = 0;
  std::map<std::string, std::string> speakers_;
};

}  // namespace unstall
