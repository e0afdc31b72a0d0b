#include "model/names.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "model/paths.h"
#include "recorder/window.h"
#include "render/screen.h"
#include "trace/api_calls.h"

namespace unstall {
namespace {

TEST(Names, KernelsAreShortened) {
  EXPECT_EQ(short_kernel_name("void at::native::vectorized_elementwise_kernel<4, at::native::AUnaryFunctor<float, "
                              "at::native::MulFunctor<float> > >(int)"),
            "vectorized_elementwise_kernel<MulFunctor>");
  EXPECT_EQ(short_kernel_name("void at::native::(anonymous namespace)::layer_norm_kernel<float>(int)"),
            "layer_norm_kernel");
  EXPECT_EQ(short_kernel_name("void at::native::<unnamed>::layer_norm_kernel<float>(int)"), "layer_norm_kernel");
  EXPECT_EQ(short_kernel_name("std::enable_if<true, void>::type internal::gemvx::kernel<int>(Params<int>)"), "kernel");
  EXPECT_EQ(short_kernel_name("_ZN5aiter11add_rmsnormIDF16bEEvv"), "add_rmsnorm");
  EXPECT_EQ(short_kernel_name("shade(float*, int)"), "shade");
}

TEST(Names, UsersKernelsAreNoLibrarys) {
  for (const char* own : {"my_gemm(float*)", "renderBackward", "void attention<8>(float*)", "copy_tiles"})
    EXPECT_FALSE(is_library_kernel(own)) << own;
  for (const char* tuned :
       {"sm90_xmma_gemm_f32", "ampere_sgemm_128x64_nn", "void pytorch_flash::flash_fwd_kernel<X>(P)"})
    EXPECT_TRUE(is_tuned_kernel(tuned)) << tuned;
}

TEST(Names, CallsAreClassifiedAcrossApis) {
  EXPECT_EQ(classify_call("cudaLaunchKernel_ptsz_v7000"), CallKind::launch);
  EXPECT_EQ(classify_call("hipExtModuleLaunchKernel"), CallKind::launch);
  EXPECT_EQ(classify_call("cudaMemcpyFromSymbol_v3020"), CallKind::blocking_copy);
  EXPECT_EQ(classify_call("cuMemcpyDtoHAsync_v2"), CallKind::copy);
  EXPECT_EQ(classify_call("cuCtxSynchronize_v2"), CallKind::device_sync);
  EXPECT_EQ(classify_call("cudaFreeAsync"), CallKind::pool);
  EXPECT_EQ(classify_call("cudaGraphAddMemcpyNode"), CallKind::other);
}

TEST(Paths, SelectorsNameRangesMethodsLinesAndChains) {
  PathTree paths;
  const auto add = [&](PathId parent, PathKind kind, const char* name) {
    return paths.child(parent, kind, paths.intern(name));
  };
  const PathId line = add(add(kRootPath, PathKind::function, "main"), PathKind::line, "train.py:7");
  const PathId nested = add(add(line, PathKind::function, "Scene.blend"), PathKind::op, "aten::mul");
  const PathId outside = add(kRootPath, PathKind::op, "aten::mul");
  for (const char* selector :
       {"main", "train.py:7", "blend", "Scene.blend", "main > Scene.blend", "Scene.blend > aten::mul"}) {
    EXPECT_TRUE(paths.select(selector)[nested]) << selector;
    EXPECT_FALSE(paths.select(selector)[outside]) << selector;
  }
  EXPECT_FALSE(paths.select("lend")[nested]);
  EXPECT_EQ(paths.text(nested), "main > Scene.blend > aten::mul");
}

TEST(Text, ControlsBecomeVisibleAndLettersStay) {
  EXPECT_EQ(printable("größe \x1b[2J\xc2\x9b\xff"), R"(größe \x1b[2J\xc2\x9b\xff)");
  EXPECT_EQ(keep_end("ααα > βββ", 5), "… βββ");
  EXPECT_EQ(shell_word("it's"), R"('it'\''s')");
}

TEST(Window, DurationCountsFromEachStart) {
  recorder::Window window(10, 5);
  EXPECT_FALSE(window.is_open(9));
  EXPECT_TRUE(window.is_open(14));
  EXPECT_FALSE(window.is_open(15));
  window.request(true, 20);
  EXPECT_TRUE(window.is_open(24));
  window.request(false, 22);
  EXPECT_FALSE(window.is_open(23));
}

}  // namespace
}  // namespace unstall
