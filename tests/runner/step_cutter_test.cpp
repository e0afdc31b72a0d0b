#include "runner/watch/step_cutter.h"

#include <gtest/gtest.h>

namespace unstall::watch {
namespace {

/// Each letter launches that kernel, and `.` waits. The anchor comes from six steps of `usual` before them.
std::vector<double> launches_of_steps(const std::string& usual, const std::string& then) {
  constexpr std::uint64_t kLearnedSteps = 6;
  std::string calls;
  std::vector<std::uint64_t> starts;
  for (std::uint64_t step = 0; step <= kLearnedSteps; ++step) starts.push_back((calls += usual).size());
  calls += then + usual;
  History history;
  Nanos now = 0;
  for (const char letter : calls) {
    now += kMillisecond;
    const bool waits = letter == '.';
    history.add({.start = now,
                 .end = now + kMicrosecond,
                 .name = waits ? 1U : 2U,
                 .kernel = waits ? 0 : static_cast<StringId>(letter),
                 .call = waits ? CallKind::stream_sync : CallKind::launch});
  }
  history.settle(INT64_MAX);
  StepCutter cutter(find_anchor(history, starts).value_or(Anchor()), starts.back() - 1);
  std::vector<double> launches;
  while (const std::optional<CutStep> step = cutter.next(history)) launches.push_back(step->launches);
  return launches;
}

using Launches = std::vector<double>;

TEST(StepCutter, UsualStepsAreCutAlike) { EXPECT_EQ(launches_of_steps("abbc.", "abbc.abbc."), (Launches{4, 4})); }

TEST(StepCutter, UnusualCallsBetweenTwoStepsMergeNone) {
  EXPECT_EQ(launches_of_steps("abbc.", "abbc.xabbc.abbc."), (Launches{5, 4, 4}));
  EXPECT_EQ(launches_of_steps("abbc.", "abbc.bbbbbbbbabbc.abbc.xabbc."), (Launches{12, 4, 5, 4}));
}

TEST(StepCutter, TheFirstKernelInsideAStepSplitsNone) {
  EXPECT_EQ(launches_of_steps("abbc.", "ababc.abbc."), (Launches{5, 4}));
}

TEST(StepCutter, AKernelThatStepsHaveTwiceStartsNone) {
  EXPECT_EQ(launches_of_steps("abac.", "abbbbbac.abac."), (Launches{8, 4}));
}

TEST(StepCutter, AnotherLoopWithTheSameKernelGivesNoSteps) {
  EXPECT_EQ(launches_of_steps("abbc.", "abbc.xayyy.xayyy.xayyy."), (Launches{5, 14}));
}

}  // namespace
}  // namespace unstall::watch
