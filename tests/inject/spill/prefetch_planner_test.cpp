#include "inject/spill/policy/prefetch_planner.h"

#include <gtest/gtest.h>

#include <random>

namespace unstall::spill {
namespace {

constexpr Address kActivation = 1;
constexpr Address kFirstWeight = 100;

/// Each layer rereads its weights, and then the one activation.
PrefetchPlanner after_turns(int turns, const std::vector<Bytes>& layers) {
  PrefetchPlanner planner;
  Tick launch = 0;
  for (int turn = 0; turn < turns; ++turn) {
    for (std::size_t i = 0; i < layers.size(); ++i) {
      planner.note({kFirstWeight + i, layers[i], ++launch});
      planner.note({kActivation, 10, ++launch});
    }
  }
  planner.note({kFirstWeight, layers.front(), ++launch});
  return planner;
}

TEST(PrefetchPlanner, TakesEveryThirdOfEqualLayers) {
  const auto plan = after_turns(2, std::vector<Bytes>(12, 10)).plan(20, 100);
  ASSERT_TRUE(plan);
  std::vector<Address> chosen;
  for (const PrefetchPlanner::Use& use : plan->uses) chosen.push_back(use.address - kFirstWeight);
  EXPECT_EQ(chosen, (std::vector<Address>{1, 4, 7, 10}));
  EXPECT_EQ(plan->buffer_bytes, 10);
  EXPECT_EQ(plan->turn, 24);
}

TEST(PrefetchPlanner, NeedsTwoTurnsAndEnoughWeights) {
  const std::vector<Bytes> layers(12, 10);
  EXPECT_FALSE(after_turns(1, layers).plan(20, 100));
  EXPECT_FALSE(after_turns(2, layers).plan(101, 100));
  EXPECT_FALSE(after_turns(2, layers).plan(20, 9));
  EXPECT_FALSE(after_turns(2, layers).plan(0, 100));
}

TEST(PrefetchPlanner, LeavesOneLargeLayerOutOfSmallBuffers) {
  std::vector<Bytes> layers(12, 10);
  layers.back() = 60;
  EXPECT_EQ(after_turns(2, layers).plan(20, 100).value().buffer_bytes, 10);
}

TEST(PrefetchPlanner, FreesWhatIsNeededAndLessThanOneBufferMore) {
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 200; ++round) {
    std::vector<Bytes> layers(60);
    for (Bytes& bytes : layers) bytes = 1 + random() % 30;
    const Bytes shortfall = 1 + random() % 400;
    const PrefetchPlanner::Plan plan = after_turns(3, layers).plan(shortfall, 100).value();
    Bytes freed = 0;
    for (const PrefetchPlanner::Use& use : plan.uses) {
      EXPECT_LE(use.bytes, plan.buffer_bytes);
      freed += use.bytes;
    }
    EXPECT_GE(freed, shortfall + 2 * plan.buffer_bytes);
    EXPECT_LT(freed, shortfall + 3 * plan.buffer_bytes);
  }
}

}  // namespace
}  // namespace unstall::spill
