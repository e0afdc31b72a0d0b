#include <numeric>

#include "inject/spill/policy/address_map.h"
#include "inject/spill/policy_simulator.h"
#include "inject/spill/slabs.h"
#include "support/property.h"

namespace unstall::spill {
namespace {

using Step = std::vector<SimulatedKernel>;

/// 48 matrices of 128 MiB, and one chunk of activations. The times are those of an H100.
Step mlp_stack(bool many_tokens, bool stale_pointers = false) {
  Step step;
  for (ChunkId layer = 0; layer < 48; ++layer) {
    const std::uint64_t signature = 10 * (many_tokens ? 2 : 1) + layer % 2;
    const double passes = many_tokens ? 20 : 1;
    step.push_back(
        {signature, many_tokens ? 850e3 : 50e3, {{4 * layer, 4, passes}, {192, 1, many_tokens ? 20 : 0.001}}});
    if (stale_pointers) step.back().arrays.push_back({4 * ((layer + 47) % 48), 4, 0});
    step.push_back({signature + 5, many_tokens ? 25e3 : 4e3, {{192, 1, many_tokens ? 1 : 0.001}}});
  }
  return step;
}

Workload repeat(ChunkId chunks, ChunkId budget, const std::vector<std::pair<Step, std::size_t>>& phases) {
  Workload workload{chunks, budget};
  for (const auto& [step, count] : phases) workload.steps.insert(workload.steps.end(), count, step);
  return workload;
}

double mean(const std::vector<double>& times, int from, int to) {
  return std::accumulate(times.begin() + from, times.begin() + to, 0.0) / (to - from);
}

/// Each phase has 8 steps. A step may do some of the next one's moves, so they are compared with the optimum's mean.
void expect_near_optimum(const Workload& workload, double factor) {
  const std::vector<double> ours = run_unstall(workload);
  const std::vector<double> best = run_optimum(workload);
  for (int phase = 0; phase < std::ssize(ours); phase += 8) {
    for (int step = phase + 2; step < phase + 8; ++step)
      EXPECT_LE(ours[step] / mean(best, phase + 2, phase + 8), factor) << "step " << step;
  }
}

TEST(Policy, ReadsOnceInPlaceWhereLruThrashes) {
  const Workload workload = repeat(193, 129, {{mlp_stack(false), 8}});
  expect_near_optimum(workload, 1.05);
  EXPECT_GT(run_lru(workload).back(), 2.5 * run_unstall(workload).back());
}

TEST(Policy, StagesWhatIsRereadWhereFirstComeCrawls) {
  const Workload workload = repeat(193, 129, {{mlp_stack(true), 8}});
  expect_near_optimum(workload, 1.15);
  EXPECT_GT(run_first_come(workload).back(), 5 * run_unstall(workload).back());
  EXPECT_GT(run_lru(workload).back(), 1.8 * run_unstall(workload).back());
}

TEST(Policy, RecoversFromMovesThatMetABusyMachine) {
  Workload workload = repeat(193, 129, {{mlp_stack(true), 8}});
  workload.first_moves_slowed = 100;
  expect_near_optimum(workload, 1.15);
}

TEST(Policy, SetsSpaceAsideForSnapshotsOnlyWhereTheyPay) {
  const auto last_steps = [](ChunkId budget, bool writes) {
    Workload workload = repeat(193, budget, {{mlp_stack(true), 40}});
    workload.writes = writes;
    return mean(run_unstall(workload), 8, 40);
  };
  EXPECT_LT(last_steps(129, false), 0.95 * last_steps(129, true));
  EXPECT_DOUBLE_EQ(last_steps(181, false), last_steps(181, true));
}

/// Each layer has a chunk of weights, two of the optimizer's state and three of activations. Those hold other tensors
/// in the backward pass, which many kernels use. Only the products reread.
Step training_step(ChunkId layers) {
  Step step;
  const auto add = [&](std::uint64_t first, std::uint64_t kernels, const std::vector<SimulatedKernel::Array>& arrays) {
    for (std::uint64_t i = 0; i < kernels; ++i) step.push_back({first + i, 100e3, arrays});
  };
  for (ChunkId layer = 0; layer < layers; ++layer) {
    add(100, 1, {{6 * layer, 1, 8}});
    add(200, 3, {{6 * layer + 3, 3, 1}});
  }
  for (ChunkId layer = layers; layer-- > 0;) {
    add(300, 10, {{6 * layer + 3, 3, 1}});
    add(400, 1, {{6 * layer, 1, 8}});
  }
  for (ChunkId layer = 0; layer < layers; ++layer) add(500, 5, {{6 * layer, 1, 1}, {6 * layer + 1, 2, 1}});
  return step;
}

TEST(Policy, InTrainingMovesWhatSeveralKernelsAreAboutToReadOnce) {
  Workload workload = repeat(6 * 32, 134, {{training_step(32), 24}});
  workload.writes = true;
  // The optimum is not charged for write-backs, which add a fifth.
  EXPECT_LT(mean(run_unstall(workload), 16, 24), 1.3 * mean(run_optimum(workload), 16, 24));
}

TEST(SnapshotTrial, IsTriedMoreAndMoreRarelyWhileItSparesNothing) {
  const auto turns_with_space = [](Bytes spared) {
    SnapshotTrial trial;
    int stagings = 0;
    for (Tick now = 1; now <= 1000; ++now) {
      trial.staged(kChunk, 10, now);
      if (trial.space() == kChunk) {
        ++stagings;
        trial.spared(spared);
      }
    }
    trial.advance(1011);
    EXPECT_EQ(trial.space(), 0U);
    return stagings / 10;
  };
  EXPECT_EQ(turns_with_space(kChunk), 99);
  EXPECT_EQ(turns_with_space(0), 4);  // three trials of a little over a turn each
}

TEST(SnapshotTrial, OneRarelyUsedChunkDoesNotHoldTheSpace) {
  SnapshotTrial trial;
  for (Tick now = 1; now <= 8; ++now) trial.staged(kChunk, now == 1 ? 1'000'000 : 10, now);
  trial.advance(18);
  EXPECT_EQ(trial.space(), kChunk);
  trial.advance(19);
  EXPECT_EQ(trial.space(), 0U);
}

TEST(Policy, FollowsAChangeOfPhaseByTheThirdStep) {
  for (const bool stale : {false, true}) {
    const Step one = mlp_stack(false, stale);
    // A stale pointer to what was staged last keeps that from leaving, so snapshots spare nothing.
    expect_near_optimum(repeat(193, 129, {{one, 8}, {mlp_stack(true, stale), 8}, {one, 8}}), stale ? 1.2 : 1.15);
  }
}

TEST(Policy, AWorkspaceThatIsNeverUsedLeavesBeforeTheThirdStep) {
  const std::vector<double> times = run_unstall(repeat(195, 129, {{mlp_stack(false), 8}}));
  EXPECT_DOUBLE_EQ(times[2], times.back());
}

constexpr Nanos kSlow = 60 * kMillisecond;

int late_stagings_before_a_trial(bool was_outside_at_first) {
  KernelCosts costs;
  const Link link;
  const auto stages_input = [&](Bytes weights_outside, Bytes input_outside) {
    std::array<SlotUse, 2> slots = {{{0, kChunk, weights_outside, 1}, {1, kChunk, input_outside, 1}}};
    costs.choose(1, slots, link);
    for (SlotUse& use : slots) use.outside = use.stage ? 0 : use.outside;
    if (const auto timing = costs.request_timing(1, slots))
      costs.record(*timing, timing->outside.empty() ? kMillisecond : kSlow, link);
    return slots[1].stage;
  };
  EXPECT_FALSE(stages_input(kChunk, was_outside_at_first ? kChunk : 0));
  for (int launch = 0; launch < 20; ++launch) stages_input(kChunk, 0);
  int staged = 0;
  while (staged < 1000 && stages_input(0, kChunk)) ++staged;
  return staged;
}

TEST(KernelCosts, TriesAnArgumentLateOnlyOnceStagingItHasCostMoreThanTheTrial) {
  for (const bool was_outside_at_first : {true, false})
    EXPECT_NEAR(late_stagings_before_a_trial(was_outside_at_first) * Link().staging_time(kChunk, 1) / kSlow, 2, 0.1);
}

TEST(KernelCosts, OneDisturbedTimeInVramDoesNotMakeReadingInPlaceLookFree) {
  const Link link;
  const auto in_place = static_cast<Nanos>(link.ns_per_byte * kChunk);
  for (const Nanos disturbed : {3 * in_place / 2, 5 * in_place / 2, 50 * in_place}) {
    KernelCosts costs;
    const auto cost_after_a_launch = [&](Bytes outside, Nanos time) {
      std::array<SlotUse, 1> slots = {{{0, kChunk, outside, 1}}};
      costs.choose(1, slots, link);
      if (const auto timing = costs.request_timing(1, slots)) costs.record(*timing, time, link);
      costs.choose(1, slots, link);
      return slots[0].ns_per_byte;
    };
    cost_after_a_launch(0, disturbed);
    cost_after_a_launch(kChunk, in_place);
    EXPECT_NEAR(cost_after_a_launch(kChunk, in_place) / link.ns_per_byte, 1, 0.01) << disturbed;
  }
}

TEST(Policy, IdleDataLeavesAHotSetAloneWhereverItWasAllocated) {
  for (const ChunkId first : {0, 40, 80}) {
    Step step;
    for (ChunkId i = 0; i < 8; ++i) step.push_back({i % 2, 100e3, {{first + 4 * i, 4, 1}}});
    expect_near_optimum(repeat(112, 40, {{step, 8}}), 1.001);
  }
}

TEST(Policy, ATableThatIsBarelyReadLeavesBeforeWeights) {
  Step step = {{1, 10e3, {{32, 32, 0.0001}}}};
  for (ChunkId i = 0; i < 8; ++i) step.push_back({2, 500e3, {{4 * i, 4, 1}}});
  const Workload workload = repeat(64, 36, {{step, 8}});
  EXPECT_LT(run_unstall(workload).back(), 1.05 * 8 * 500e3);
}

TEST(Policy, OnRandomLoopsKeepsTheBudgetAndIsNearTheBetterRival) {
  expect_always([] {
    const ChunkId arrays = *rc::gen::inRange<ChunkId>(6, 30);
    Step step(*rc::gen::inRange<std::size_t>(4, 40));
    for (std::size_t i = 0; i < step.size(); ++i) {
      const ChunkId first = *rc::gen::resize(100, rc::gen::inRange<ChunkId>(0, arrays));
      step[i] = {i, 300e3, {{2 * first, 2, *rc::gen::element(1.0, 12.0)}}};
      if (*rc::gen::arbitrary<bool>()) step[i].arrays.push_back({2 * ((first + 1) % arrays), 2, 1});
    }
    const Workload workload = repeat(2 * arrays, *rc::gen::inRange<ChunkId>(6, 2 * arrays), {{step, 16}});
    const double ours = mean(run_unstall(workload), 8, 16);
    RC_ASSERT(ours <= 1.2 * std::min(mean(run_lru(workload), 8, 16), mean(run_first_come(workload), 8, 16)));
  });
}

TEST(AddressMap, AnArrayEndsWhereTheNextInUseStarts) {
  AddressMap map;
  for (ChunkId id = 0; id < 6; ++id) map.add(kChunk * (id + 1), kChunk, id, id != 0 && id != 5);
  const auto chunks_at = [&](Address address) {
    std::vector<Operand> operands;
    map.resolve(std::vector<Pointer>{{0, address}}, operands);
    std::vector<ChunkId> ids;
    ids.reserve(operands.size());
    for (const Operand& operand : operands) ids.push_back(operand.chunk);
    return ids;
  };
  EXPECT_EQ(chunks_at(kChunk), (std::vector<ChunkId>{0, 1, 2, 3, 4}));
  EXPECT_EQ(chunks_at(3 * kChunk + 512), (std::vector<ChunkId>{2, 3, 4}));
  EXPECT_EQ(chunks_at(kChunk), (std::vector<ChunkId>{0, 1, 2}));
  EXPECT_TRUE(chunks_at(7 * kChunk).empty());
}

TEST(Slabs, NeverOverlapAndEndEmpty) {
  expect_always([] {
    Slabs slabs;
    slabs.add(1000, 100);
    std::map<Address, Bytes> taken;
    for (const Bytes bytes : *rc::gen::container<std::vector<Bytes>>(rc::gen::inRange<Bytes>(1, 30))) {
      if (const auto address = slabs.take(bytes)) RC_ASSERT(taken.emplace(*address, bytes).second);
      if (taken.size() > 1 && bytes % 3 == 0) {
        const auto freed = taken.extract(std::next(taken.begin(), static_cast<int>(bytes % taken.size())));
        RC_ASSERT(!slabs.give_back(1000, freed.key(), freed.mapped()));
      }
    }
    Address end = 1000;
    std::size_t left = taken.size();
    for (const auto& [address, bytes] : taken) {
      RC_ASSERT(address >= end && address + bytes <= 1100);
      end = address + bytes;
      RC_ASSERT(slabs.give_back(1000, address, bytes) == (--left == 0));
    }
  });
}

}  // namespace
}  // namespace unstall::spill
