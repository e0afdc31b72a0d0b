#include "analysis/report/step_cause.h"

#include <gtest/gtest.h>

#include "support/simulated_program.h"

namespace unstall {
namespace {

/// The source that is blamed for 40 allocations of 0.5 ms at line 1, and then one at line 2. Few have a stack.
std::string blamed_for_allocating(Nanos last) {
  SimulatedProgram program;
  Process& process = program.process;
  for (const std::uint32_t line : {1, 2}) {
    process.frames.push_back({.id = line,
                              .function = process.strings.intern("grow"),
                              .file = process.strings.intern("loop.py"),
                              .line = line});
  }
  const Nanos begin = program.now;
  for (int i = 0; i < 40; ++i) {
    program.call(CallKind::allocate, "cuMemAlloc", 500_us);
    process.calls.back().stack = i == 0 ? 1 : 0;
  }
  program.call(CallKind::allocate, "cuMemAlloc", last);
  process.calls.back().stack = 2;
  return CauseFinder(process).explain({begin, program.now}, {}, program.now - begin + 1_ms, 1_ms).source;
}

TEST(StepCause, ManyAllocationsAreLaidWhereMostOfTheirTimeWent) {
  EXPECT_EQ(blamed_for_allocating(600_us), "loop.py:1");
  EXPECT_EQ(blamed_for_allocating(30_ms), "loop.py:2");
}

}  // namespace
}  // namespace unstall
