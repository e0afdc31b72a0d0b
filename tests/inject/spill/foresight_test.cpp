#include "inject/spill/policy/foresight.h"

#include <gtest/gtest.h>

namespace unstall::spill {
namespace {

/// One kernel on each of these chunks in turn.
void use_chunks(Foresight& foresight, ChunkId from, ChunkId to, int times_each = 1) {
  for (ChunkId id = from; id < to; ++id) {
    for (int i = 0; i < times_each; ++i) {
      foresight.begin({1, {{0, id}}});
      foresight.note(id, 1);
    }
  }
}

TEST(Foresight, TellsLayersWithOneKernelApartByTheirChunks) {
  Foresight foresight;
  use_chunks(foresight, 0, 100);
  EXPECT_FALSE(foresight.is_sure());
  use_chunks(foresight, 0, 40);
  ASSERT_TRUE(foresight.is_sure());
  EXPECT_EQ(foresight.turn(), 100U);
  EXPECT_EQ(foresight.wait(40), 1U);
  EXPECT_EQ(foresight.wait(38), 99U);
  EXPECT_GT(foresight.wait(500), 100U);
}

TEST(Foresight, FindsItsPlaceAgainAfterLaunchesThatComeOnce) {
  Foresight foresight;
  use_chunks(foresight, 0, 100);
  use_chunks(foresight, 0, 50);
  use_chunks(foresight, 200, 220);
  EXPECT_FALSE(foresight.is_sure());
  use_chunks(foresight, 50, 95);
  ASSERT_TRUE(foresight.is_sure());
  EXPECT_EQ(foresight.wait(99), 5U);
}

TEST(Foresight, OnlyUsesThatAreCloseTogetherAddUp) {
  Foresight foresight;
  use_chunks(foresight, 0, 50, 3);
  use_chunks(foresight, 0, 20, 3);
  EXPECT_EQ(foresight.when_uses_cost(21, 3), 6U);
  EXPECT_EQ(foresight.when_uses_cost(21, 4), std::nullopt);
  use_chunks(foresight, 20, 21);
  EXPECT_EQ(foresight.when_uses_cost(20, 3), 2U);
  EXPECT_EQ(foresight.when_uses_cost(20, 4), std::nullopt);
}

}  // namespace
}  // namespace unstall::spill
