#include "analysis/report/step_cause.h"

#include <gtest/gtest.h>

#include "support/simulated_program.h"

namespace unstall {
namespace {

/// The cause of 40 allocations of 0.5 ms at line 1, and then one at line 2. Few have a stack.
StepCause blamed_for_allocating(Nanos last) {
  SimulatedProgram program;
  Process& process = program.process;
  const FrameId first_line = program.frame("grow", "loop.py", 1);
  const FrameId second_line = program.frame("grow", "loop.py", 2);
  const Nanos begin = program.now;
  for (int i = 0; i < 40; ++i) {
    program.call(CallKind::allocate, "cuMemAlloc", 500_us);
    process.calls.back().stack = i == 0 ? first_line : 0;
  }
  program.call(CallKind::allocate, "cuMemAlloc", last);
  process.calls.back().stack = second_line;
  return CauseFinder(process).explain({begin, program.now}, {}, program.now - begin + 1_ms, 1_ms);
}

TEST(StepCause, ManyAllocationsAreLaidWhereMostOfTheirTimeWent) {
  EXPECT_EQ(blamed_for_allocating(600_us).source, "loop.py:1");
  EXPECT_EQ(blamed_for_allocating(600_us).cause,
            "20.6 ms allocating or freeing memory, in 41 short calls, above all in grow (loop.py:1)");
  EXPECT_EQ(blamed_for_allocating(30_ms).source, "loop.py:2");
}

constexpr const char* kEncoder = "/usr/lib/python3.12/json/encoder.py";

/// The cause of a pause of 10 ms. Two samples are in a generator under the user's line, and eight only in
/// `file_of_piece`.
StepCause blamed_for_pause(const char* file_of_piece) {
  SimulatedProgram program;
  Process& process = program.process;
  const FrameId whole = program.frame("encode_dict", kEncoder, 5, program.frame("save", "loop.py", 5));
  const FrameId torn = program.frame("encode_list", file_of_piece, 5);
  const Nanos begin = program.now;
  program.now += 10_ms;
  program.call(CallKind::other, "cuCtxGetDevice", 1_us);
  for (int i = 0; i < 10; ++i)
    process.samples.push_back({begin + i * 1_ms + 500_us, process.calls.back().thread, i < 2 ? whole : torn});
  return CauseFinder(process).explain({begin, program.now}, {}, 11_ms, 1_ms);
}

TEST(StepCause, AStackThatLostItsCallersCountsForAWholeOneThroughItsFile) {
  EXPECT_EQ(blamed_for_pause(kEncoder).source, "loop.py:5");
  EXPECT_EQ(blamed_for_pause("/usr/lib/python3.12/queue.py").source, "");
}

}  // namespace
}  // namespace unstall
