#include "runner/watch/cpu_waits.h"

#include <gtest/gtest.h>

namespace unstall::watch {
namespace {

/// One reading every 20 ms, from 0 on.
CpuWaits with_waits_in_ms(const std::vector<int>& waits) {
  CpuWaits found(0);
  found.add(0, 0);
  for (std::size_t i = 0; i < waits.size(); ++i)
    found.add(static_cast<Nanos>(i + 1) * 20 * kMillisecond, waits[i] * kMillisecond);
  return found;
}

CutStep step_in_ms(int start, int end) { return {start * kMillisecond, end * kMillisecond}; }

TEST(CpuWaits, AWaitInsideTheStepCounts) {
  EXPECT_EQ(with_waits_in_ms({0, 0, 0, 30, 0}).excess_in(step_in_ms(45, 80), {}, 5 * kMillisecond), 30 * kMillisecond);
}

TEST(CpuWaits, LateNeighboursShareIt) {
  const CutStep step = step_in_ms(41, 46);
  const CpuWaits waits = with_waits_in_ms({0, 0, 8, 0});
  EXPECT_NEAR(to_ms(waits.excess_in(step, {{step}, {step_in_ms(46, 59)}}, kMillisecond).value_or(0)), 2, 0.01);
  EXPECT_NEAR(to_ms(waits.excess_in(step, {{step}, {step_in_ms(46, 51)}}, kMillisecond).value_or(0)), 4, 0.01);
  EXPECT_NEAR(to_ms(waits.excess_in(step, {{step}, {step_in_ms(46, 47)}}, kMillisecond).value_or(0)), 8, 0.01);
}

TEST(CpuWaits, WhatEveryStepWaitsDoesNotCount) {
  const CpuWaits waits = with_waits_in_ms({10, 10, 10, 10, 10, 10, 10});
  EXPECT_EQ(waits.excess_in(step_in_ms(80, 140), {}, 40 * kMillisecond), 10 * kMillisecond);
}

TEST(CpuWaits, NothingIsSaidWithoutReadingsOnBothSides) {
  EXPECT_EQ(CpuWaits(0).excess_in(step_in_ms(5, 10), {}, kMillisecond), std::nullopt);
  EXPECT_EQ(with_waits_in_ms({9}).excess_in(step_in_ms(5, 30), {}, kMillisecond), std::nullopt);
}

}  // namespace
}  // namespace unstall::watch
