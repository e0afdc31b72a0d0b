#include <gtest/gtest.h>

#include <random>

#include "analysis/classify/ranges.h"
#include "support/simulated_program.h"

namespace unstall {
namespace {

void layers(SimulatedProgram& program, const std::string& prefix, int count, Nanos each = 50_us) {
  for (int layer = 0; layer < count; ++layer) {
    for (int i = 0; i < 10; ++i) program.launch(prefix + std::to_string(i), each);
  }
}

void forward(SimulatedProgram& program, Nanos each = 50_us) {
  program.copy(Direction::to_device, Memory::pinned, 1024, 2_us);
  program.launch("embed", each);
  layers(program, "forward", 6, each);
  program.launch("head", each);
}

StepSummary steps_of(SimulatedProgram& program, const ReportOptions& options = {}) {
  return program.report(options).processes.at(0).steps;
}

TEST(InferredSteps, AreNotTheLayersAndLeaveStartUpOut) {
  SimulatedProgram program;
  for (int i = 0; i < 200; ++i) program.copy(Direction::to_device, Memory::pageable, 4096, 5_us);
  for (int step = 0; step < 20; ++step) {
    program.launch("first", 1_us);
    program.host(step == 0 ? 900_ms : 0);
    forward(program);
    layers(program, "backward", 6);
    program.read_value();
  }
  const StepSummary steps = steps_of(program);
  EXPECT_EQ(steps.source, StepSource::inferred);
  EXPECT_EQ(steps.times.size(), 19U);
  EXPECT_NEAR(to_ms(steps.max), 6.25, 0.05);
}

TEST(InferredSteps, AreNotLayersWhoseHalvesBeginAlikeOrThatUploadAConstant) {
  for (const bool uploads_constant : {false, true}) {
    SimulatedProgram program;
    const auto run = [&](std::initializer_list<const char*> kernels) {
      for (const char* kernel : kernels) program.launch(kernel, 50_us);
    };
    for (int step = 0; step < 11; ++step) {
      program.copy(Direction::to_device, Memory::pageable, 65536, 5_us);
      program.launch("embed", 5_us);
      for (int layer = 0; layer < 24; ++layer) {
        run({"pow", "mean", "shift", "sqrt", "mul", "mul", "gemm_8x8", "gemm_8x8", "gemm_8x8"});
        if (uploads_constant) program.copy(Direction::to_device, Memory::pageable, 4, 1_us), program.sync();
        run({"copy", "softmax", "copy", "gemm_8x8", "add"});
        run({"pow", "mean", "shift", "sqrt", "mul", "mul", "gemm_8x8", "relu", "gemm_8x8", "add"});
      }
      program.read_value();
    }
    EXPECT_NEAR(static_cast<double>(steps_of(program).times.size()), 11, 1) << uploads_constant;
  }
}

TEST(InferredSteps, AreNotTwoUnlikeHalvesThatEndAlike) {
  SimulatedProgram program;
  for (int step = 0; step < 20; ++step) {
    layers(program, "camera", 6), program.launch("sum", 10_us), program.read_value();
    layers(program, "lidar", 5), program.launch("sum", 10_us), program.read_value();
  }
  EXPECT_NEAR(static_cast<double>(steps_of(program).times.size()), 20, 1);
}

TEST(InferredSteps, AreNotTheEpochs) {
  SimulatedProgram program;
  for (int epoch = 0; epoch < 4; ++epoch) {
    for (int step = 0; step < 25; ++step) forward(program), layers(program, "backward", 6), program.read_value();
    program.launch("shuffle", 10_us);
  }
  EXPECT_NEAR(static_cast<double>(steps_of(program).times.size()), 100, 1);
}

TEST(InferredSteps, AreNotTheRoundsOfLogging) {
  SimulatedProgram program;
  for (int step = 1; step <= 60; ++step) {
    program.launch("embed", 50_us);
    layers(program, "forward", 6);
    if (step % 10 == 0) program.read_value();
  }
  EXPECT_NEAR(static_cast<double>(steps_of(program).times.size()), 60, 1);
}

TEST(InferredSteps, GroupPrefillApartFromDecode) {
  SimulatedProgram program;
  for (int token = 0; token < 100; ++token) {
    const bool prefill = token % 20 == 0 && token != 0;
    program.shape.grid[0] = prefill ? 20'000 : 100;
    forward(program, prefill ? 500_us : 20_us);
    program.read_value();
  }
  const StepSummary steps = steps_of(program);
  ASSERT_EQ(steps.groups.size(), 2U);
  EXPECT_EQ(steps.groups[1].count, 4U);
  EXPECT_NEAR(to_ms(steps.groups[1].median), 31, 0.2);
  EXPECT_EQ(steps.slow_count, 0U);
}

TEST(InferredSteps, GroupGradientAccumulation) {
  SimulatedProgram program;
  for (int step = 1; step <= 40; ++step) {
    forward(program);
    layers(program, "backward", 6);
    if (step % 4 == 0) layers(program, "adam", 1);
  }
  const StepSummary steps = steps_of(program);
  ASSERT_EQ(steps.groups.size(), 2U);
  EXPECT_NEAR(static_cast<double>(steps.groups[0].count), 30, 1);
  EXPECT_NEAR(static_cast<double>(steps.groups[1].count), 10, 1);
}

TEST(InferredSteps, OnePassThroughTheLayersIsOneStep) {
  SimulatedProgram program;
  layers(program, "forward", 24);
  program.launch("head", 50_us);
  program.launch("softmax", 50_us);
  EXPECT_EQ(steps_of(program).source, StepSource::whole);
}

TEST(InferredSteps, AreNotTheTrialsOfAnAutotuner) {
  SimulatedProgram program;
  for (int trial = 0; trial < 40; ++trial)
    program.call(CallKind::load, "cuModuleLoadData", 1_ms), layers(program, "check", 2), program.sync();
  for (int step = 0; step < 30; ++step) program.launch("tuned", 3_ms), program.sync();
  EXPECT_NEAR(to_ms(steps_of(program).median), 3, 0.02);
}

TEST(InferredSteps, AreTheSmallCallsOfAJaxFunctionAndNotItsCompilersTrials) {
  for (const bool divides_apart : {false, true}) {
    SimulatedProgram program;
    program.launch("broadcast", 5_us);
    program.range("XlaAutotunerMeasurement:#hlo_op=dot#", [&] {
      for (int trial = 0; trial < 19; ++trial) {
        program.call(CallKind::load, "cuModuleLoadData", 1_ms);
        program.launch("redzone", 2_ms), program.launch("gemm_64x64", 1_ms), program.launch("compare", 1_ms);
        program.read_value();
      }
    });
    for (int step = 0; step < 50; ++step) {
      program.range("XlaModule:#hlo_module=jit__lambda#", [&] {
        program.launch("gemm_64x64", 20_us);
        if (divides_apart) program.launch("divide", 4_us);
      });
      program.host(50_us);
    }
    EXPECT_NEAR(static_cast<double>(steps_of(program).times.size()), 50, 1) << divides_apart;
  }
}

TEST(InferredSteps, LeaveALongWarmUpOutButNotSetUpThatComesBack) {
  const auto count = [](const std::function<bool(int)>& is_slow) {
    SimulatedProgram program;
    for (int step = 0; step < 60; ++step) {
      program.launch("first", 1_us);
      program.host(is_slow(step) ? 50_ms : 0);
      forward(program);
      program.read_value();
    }
    return steps_of(program).times.size();
  };
  EXPECT_EQ(count([](int step) { return step < 20; }), 40U);
  EXPECT_EQ(count([](int step) { return step < 20 || step % 4 == 0; }), 57U);
}

TEST(InferredSteps, ComeFromTheWorkAloneWhereThereAreNoCalls) {
  SimulatedProgram program;
  for (int step = 0; step < 10; ++step) {
    program.host(1_ms);
    forward(program);
    program.sync();
  }
  program.process.calls.clear();
  const StepSummary steps = steps_of(program);
  EXPECT_EQ(steps.times.size(), 10U);
  EXPECT_NEAR(to_ms(steps.median), 4.17, 0.02);
}

TEST(InferredSteps, AreNotThePiecesOfOneJobOnStreamsOfTheirOwn) {
  SimulatedProgram program;
  for (std::uint32_t stream = 10; stream < 26; ++stream) {
    program.launch("first", 10_ms, stream);
    program.launch("second", 10_ms, stream);
  }
  program.sync();
  EXPECT_EQ(steps_of(program).source, StepSource::whole);
}

TEST(InferredSteps, DoNotLastUntilTheProfilerStops) {
  SimulatedProgram program;
  for (int step = 0; step < 5; ++step) {
    program.sync();
    forward(program);
    program.sync();
  }
  program.host(500_ms);
  program.sync();
  EXPECT_LT(steps_of(program).max, 4_ms);
}

TEST(InferredSteps, WithNoPeriodTheRunIsOneStepFromItsFirstLaunch) {
  SimulatedProgram program;
  program.call(CallKind::allocate, "cudaMalloc", 150_ms);
  for (int i = 0; i < 50; ++i) program.launch("stage" + std::to_string(i), 99_us);
  program.sync();
  const StepSummary steps = steps_of(program);
  EXPECT_EQ(steps.source, StepSource::whole);
  EXPECT_NEAR(to_ms(steps.median), 5, 0.02);
}

TEST(AnnotatedSteps, AreTheRangeBetweenEpochAndLayerAndIncludeWhatLiesBetween) {
  SimulatedProgram program;
  for (int epoch = 0; epoch < 3; ++epoch) {
    program.range("epoch", [&] {
      for (int step = 0; step < 10; ++step) {
        program.host(2_ms);
        program.range("batch " + std::to_string(step), [&] {
          for (int layer = 0; layer < 4; ++layer) program.range("layer", [&] { program.launch("matmul", 249_us); });
          program.sync();
        });
      }
    });
  }
  const Trace trace = program.finish();
  const StepSummary steps = make_report(trace, {}).processes[0].steps;
  EXPECT_EQ(steps.name, "batch");
  EXPECT_EQ(steps.times.size(), 30U);
  EXPECT_NEAR(to_ms(steps.median), 3, 0.02);
  EXPECT_EQ(make_report(trace, {.model = {.step = "epoch"}}).processes[0].steps.times.size(), 3U);
}

TEST(AnnotatedSteps, TakeASiblingRangeAsAnotherKindOfStep) {
  SimulatedProgram program;
  for (int token = 0; token < 30; ++token) {
    const bool prefill = token % 10 == 0;
    program.range(prefill ? "prefill" : "decode",
                  [&] { layers(program, prefill ? "gemm" : "gemv", 3), program.read_value(); });
  }
  const StepSummary steps = steps_of(program);
  EXPECT_EQ(steps.times.size(), 30U);
  EXPECT_EQ(steps.groups.size(), 2U);
}

TEST(AnnotatedSteps, MayBeASingleRangeIfItsNameSaysSo) {
  for (const auto& [name, source] : {std::pair("step[DECODE bs=32]", StepSource::annotation),
                                     std::pair("execute_context_1(888)_generation_0(0)", StepSource::annotation),
                                     std::pair("main", StepSource::whole)}) {
    SimulatedProgram program;
    program.range(name, [&] { forward(program), program.read_value(); });
    EXPECT_EQ(steps_of(program).source, source) << name;
  }
}

TEST(AnnotatedSteps, MentionALoopInTheProfilersOnlyStep) {
  for (const int batches : {1, 5}) {
    SimulatedProgram program;
    program.range("ProfilerStep#6", [&] {
      for (int batch = 0; batch < batches; ++batch) forward(program), program.read_value();
    });
    EXPECT_EQ(program.report().warnings.count("loop-in-step"), batches > 1 ? 1U : 0U);
  }
}

TEST(AnnotatedSteps, AreNamedByWholeWords) {
  EXPECT_TRUE(sounds_like_step("trainStep"));
  EXPECT_TRUE(sounds_like_step("iteration 7"));
  for (const char* name : {"writer", "framework_init", "BatchNorm", "optimizer.step", "load_batch", "wait_for_frame"})
    EXPECT_FALSE(sounds_like_step(name)) << name;
}

TEST(AnnotatedSteps, WarnWhereTheyMissMostOfTheWork) {
  SimulatedProgram program;
  program.steps(5, [&](int) { program.launch("small", 1_ms); });
  program.launch("large", 15_ms);
  const Report report = program.report();
  EXPECT_NEAR(report.processes[0].steps.coverage, 0.25, 0.001);
  EXPECT_EQ(report.warnings.count("low-coverage"), 1U);
}

void frames(SimulatedProgram& program, Nanos period, const std::function<Nanos(int)>& work) {
  for (int frame = 0; frame < 40; ++frame) {
    const Nanos deadline = program.now + period;
    program.launch("draw", work(frame));
    program.sync();
    program.now = std::max(program.now, deadline);
  }
}

TEST(Pacing, WaitingForTheNextFrameIsHeadroom) {
  SimulatedProgram program;
  frames(program, kSecond / 90, [](int frame) { return frame == 20 ? 14_ms : 4_ms; });
  const Report report = program.report();
  const FrameSummary summary = report.processes[0].frames.value_or(FrameSummary());
  EXPECT_NEAR(to_ms(summary.headroom), 7.1, 0.02);
  EXPECT_EQ(summary.late, 1U);
  EXPECT_TRUE(report.findings.empty());
  EXPECT_EQ(report.processes[0].steps.slow.at(0).cause, "10.0 ms more on the GPU, all in draw");
}

TEST(Pacing, OddRateShowsInTheWaitOrIsGiven) {
  SimulatedProgram varying;
  frames(varying, 13'100_us, [](int frame) { return 3_ms + frame % 7 * 300_us; });
  EXPECT_TRUE(varying.report().findings.empty());

  SimulatedProgram steady;
  frames(steady, 13'100_us, [](int) { return 3_ms; });
  const Trace trace = steady.finish();
  EXPECT_NE(find(make_report(trace, {}), "host-gap"), nullptr);
  EXPECT_TRUE(make_report(trace, {.model = {.frame = 13'100_us}}).findings.empty());
}

TEST(Pacing, SleepThatOvershootsIsStillAFrameWait) {
  SimulatedProgram program;
  frames(program, kSecond / 90 + 180_us, [](int frame) { return frame % 5 == 0 ? 3100_us : 3_ms; });
  EXPECT_NEAR(to_ms(program.report().processes[0].frames.value_or(FrameSummary()).budget), 11.111, 0.001);
}

TEST(Pacing, FixedGapThatHappensToGiveAFamiliarRateIsAStall) {
  SimulatedProgram program;
  for (int step = 0; step < 40; ++step) {
    program.host(2330_us);
    program.launch("work", step % 10 == 5 ? 6200_us : 6_ms);
    program.sync();
  }
  EXPECT_NE(find(program.report(), "host-gap"), nullptr);
}

TEST(Pacing, StepsWithoutThePauseDoNotShowThatItShrinks) {
  SimulatedProgram program;
  program.steps(19, [&](int step) {
    program.launch("work", 900_us + step * 2_us);
    program.sync();
    if (step % 6 == 3) return program.range("save", [&] { program.host(4_ms); });
    program.range("sleep", [&] { program.host(3400_us); });
  });
  EXPECT_FALSE(program.report().processes[0].frames.has_value());
}

bool is_paced(const std::string& name, const std::function<Nanos(Nanos)>& wait_after) {
  SimulatedProgram program;
  program.steps(40, [&](int step) {
    const Nanos work = 3_ms + step % 7 * 300_us;
    program.launch("draw", work);
    program.sync();
    program.range(name, [&] { program.host(wait_after(work)); });
  });
  return program.report().processes[0].frames.has_value();
}

TEST(Pacing, TimingOverrulesTheNameOfAFrameWait) {
  for (const char* name : {"vsync", "wait_for_frame", "idle", "zmq_decode", "spacing", "physics"}) {
    EXPECT_FALSE(is_paced(name, [](Nanos) { return 5_ms; })) << name;
    EXPECT_TRUE(is_paced(name, [](Nanos work) { return 13_ms - work; })) << name;
  }
}

TEST(Pacing, LoaderThatCannotKeepUpIsNoPacerButACameraIs) {
  EXPECT_FALSE(is_paced("load_batch", [](Nanos work) { return 13_ms - work; }));
  EXPECT_TRUE(is_paced("load_frame", [](Nanos work) { return kSecond / 30 - work; }));
}

TEST(Pacing, WaitingForRequestsIsNoStall) {
  SimulatedProgram program;
  std::mt19937 random(program.thread);
  for (int request = 0; request < 50; ++request) {
    program.host(static_cast<Nanos>(std::exponential_distribution<>(1 / 50e6)(random)));
    program.launch("answer", 2_ms);
    program.read_value();
  }
  const Report report = program.report();
  EXPECT_TRUE(report.findings.empty());
  EXPECT_NEAR(to_ms(report.processes[0].steps.median), 2, 0.03);
}

}  // namespace
}  // namespace unstall
