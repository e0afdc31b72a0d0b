#include <gtest/gtest.h>

#include "support/simulated_program.h"

namespace unstall {
namespace {

/// A loop of `main`: 2 ms in `prepare`, a launch, and a sync of 6 ms. Only a few of its 40 steps are sampled.
class SampledLoop {
 public:
  SampledLoop(int prepare_sampled_every, int sync_sampled_every, int step_that_saves = 0) {
    const FrameId in_prepare = frame("prepare", 3, frame("main", 10));
    const FrameId in_save = frame("save", 6, frame("main", 13));
    const FrameId at_launch = frame("main", 11);
    const FrameId at_sync = frame("main", 12);
    for (int step = 1; step <= 40; ++step) {
      if (step % prepare_sampled_every == 0) sample_in(1_ms, in_prepare);
      program_.host(2_ms);
      for (int i = 0; step == step_that_saves && i < 10; ++i) {
        sample_in(1_ms, in_save);
        program_.host(5_ms);
      }
      program_.launch("render", 6_ms);
      program_.process.calls.back().stack = at_launch;
      if (step % sync_sampled_every == 0) sample_in(3_ms, at_sync);
      program_.sync();
      program_.process.calls.back().stack = at_sync;
    }
  }

  std::vector<std::string> host_gaps() {
    std::vector<std::string> places;
    for (const Finding& finding : program_.report({.model = {.frame = 0}}).findings) {
      if (finding.kind == "host-gap") places.push_back(finding.range + " at " + finding.source);
    }
    return places;
  }

 private:
  FrameId frame(const std::string& function, std::uint32_t line, FrameId parent = 0) {
    return program_.frame(function, "loop.py", line, parent);
  }

  void sample_in(Nanos delay, FrameId stack) {
    program_.process.samples.push_back({program_.now + delay, program_.thread, stack});
  }

  SimulatedProgram program_;
};

TEST(StackSamples, GapsWithNoSampleAreLikeThoseWithOne) {
  EXPECT_EQ(SampledLoop(10, 100).host_gaps(), std::vector<std::string>{"main > prepare at loop.py:3"});
}

TEST(StackSamples, ARareStallSaysNothingOfTheUsualGaps) {
  EXPECT_EQ(SampledLoop(10, 100, 15).host_gaps().at(0), "main > prepare at loop.py:3");
}

TEST(StackSamples, AWaitThroughAHelperThreadIsASync) {
  SimulatedProgram program;
  Process& process = program.process;
  const FrameId waiting = program.frame("Condition.wait", "/usr/lib/python3.12/threading.py", 355);
  for (int step = 0; step < 20; ++step) {
    program.launch("render", 6_ms);
    process.samples.push_back({program.now + 3_ms, program.thread, waiting});
    program.thread = 2;
    program.sync();
    program.thread = 1;
    program.host(2_ms);
  }
  const std::vector<Finding> findings = program.report({.model = {.frame = 0}}).findings;
  EXPECT_EQ(findings.at(0).kind, "blocking-sync");
  EXPECT_NEAR(to_ms(findings.at(0).saving), 2, 0.1);
}

// The timer strikes at another phase in each step, so the longer function seems to shrink when the other grows.
TEST(StackSamples, ATimersTicksMakeNoFrameLimiter) {
  SimulatedProgram program;
  Process& process = program.process;
  const FrameId animate = program.frame("animate", "game.py", 3);
  const FrameId encode = program.frame("encode", "game.py", 3);
  Nanos tick = 0;
  for (int step = 0; step < 60; ++step) {
    for (const auto& [stack, time] : {std::pair(animate, 1700_us), std::pair(encode, 3130_us)}) {
      while (tick < program.now) tick += 1_ms;
      program.host(time);
      for (; tick < program.now; tick += 1_ms) process.samples.push_back({tick, program.thread, stack});
    }
    program.launch("render", 2500_us);
    program.sync();
  }
  const Report report = program.report();
  EXPECT_FALSE(report.processes[0].frames.has_value());
  EXPECT_NE(find(report, "host-gap"), nullptr);
}

TEST(StackSamples, AUtilityPackagesCallerIsThePlaceToEdit) {
  SimulatedProgram program;
  program.steps(10, [&](int) {
    program.range("train.py(12): augment",
                  [&] { program.range("numpy/lib/_arraypad_impl.py(546): pad", [&] { program.host(4_ms); }); });
    program.launch("train", 2_ms);
  });
  for (Range& range : program.process.ranges) {
    if (program.process.strings[range.name].find(".py(") != std::string_view::npos) range.kind = RangeKind::function;
  }
  EXPECT_EQ(program.report().findings.at(0).source, "train.py:12");
}

// The driver spins in a sync, so a timer on CPU time strikes there more often than in the gap.
TEST(StackSamples, OneTakenDuringACallSaysNothingOfTheGapAfterIt) {
  EXPECT_EQ(SampledLoop(10, 2).host_gaps(), std::vector<std::string>{"main > prepare at loop.py:3"});
}

}  // namespace
}  // namespace unstall
