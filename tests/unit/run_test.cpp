#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/errors.h"
#include "base/hash.h"
#include "launch/host_memory.h"
#include "prewarm/plan.h"
#include "property.h"

namespace unstall {
namespace {

using prewarm::Plan;

TEST(Plan, SurvivesItsFileAndNoticesACut) {
  expect_always([] {
    const auto code = *rc::gen::arbitrary<std::string>();
    const Plan plan{{{"/a b/lib.so", *rc::gen::arbitrary<std::uint64_t>()}},
                    {{.kind = Plan::Kind::library},
                     {Plan::Kind::module, true, 0, *rc::gen::arbitrary<std::uint64_t>(), 7},
                     {.kind = Plan::Kind::image, .digest = digest_of(code), .text = code},
                     {.kind = Plan::Kind::kernel, .text = "_Z1fv"}}};
    const std::string text = prewarm::to_text(plan);
    RC_ASSERT(prewarm::parse_plan(text) == plan);
    RC_ASSERT_THROWS_AS(prewarm::parse_plan(text.substr(0, *rc::gen::inRange<std::size_t>(0, text.size() - 1))),
                        InputError);
  });
}

TEST(HostMemory, IsTheLeastThatAnyEnclosingGroupLeaves) {
  const std::filesystem::path root = testing::TempDir() + "groups" + std::to_string(getpid());
  const auto write = [&](const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  EXPECT_EQ(available_host_memory(root), 8000 * kKiB);
  write("proc/self/cgroup", "0::/jobs/mine\n");
  write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
  write("sys/fs/cgroup/jobs/memory.max", "5000\n");
  write("sys/fs/cgroup/jobs/memory.current", "3000\n");
  write("sys/fs/cgroup/jobs/memory.stat", "anon 1\ninactive_file 500\n");
  EXPECT_EQ(available_host_memory(root), 2500);
  write("proc/self/cgroup", "4:cpu,memory:/docker/unmounted\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n");
  EXPECT_EQ(available_host_memory(root), 700);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace unstall
