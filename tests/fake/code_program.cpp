// A program that loads code from its own file, from a plug-in and from the heap.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hooks.h"
#include "script.h"

using namespace fake;

namespace {

void launch(CUfunction function) {
  require(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 10, nullptr, nullptr, nullptr));
  require(cuCtxSynchronize());
}

void use_library(const void* image, const char* name) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  require(cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
  require(cuLibraryGetKernel(&kernel, library, name));
  launch(reinterpret_cast<CUfunction>(kernel));
}

void use_compiled(long variant) {
  const std::string name = "compiled_at_run_time_" + std::to_string(variant);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  require(cuModuleLoadData(&module, (".entry " + name + "(").c_str()));
  require(cuModuleGetFunction(&function, module, name.c_str()));
  launch(function);
}

/// As cuBLAS does with the kernels that it has unpacked.
void load_large_images(long count) {
  for (long i = 0; i < count; ++i) use_library((".entry large( " + std::string(4'000'000 + i, 'x')).c_str(), "large");
}

void* plug_in() { return dlopen(std::getenv("FAKE_PLUG_IN"), RTLD_NOW); }

void await_loads(long count) {
  for (int tries = 0; loads().all < count; ++tries) require(tries < 20'000), usleep(1000);
}

void fork_and_exit(long /*unused*/) {
  const pid_t child = fork();
  if (child == 0) std::exit(0);
  int status = 1;
  require(waitpid(child, &status, 0) == child && status == 0);
}

}  // namespace

int main(int count, char** words) {
  return run_script(count, words,
                    {{"init", [](long) { require(cuInit(0)); }},
                     {"context", [](long) { enter_device(0); }},
                     {"open", [](long) { require(plug_in() != nullptr); }},
                     {"own", [](long) { use_library(".entry built_in( .entry spare(", "built_in"); }},
                     {"plug-in", [](long) { use_library(dlsym(plug_in(), "library_code"), "from_library"); }},
                     {"compiled", use_compiled},
                     {"large", load_large_images},
                     {"await-loads", await_loads},
                     {"fork", fork_and_exit},
                     {"sleep", [](long ms) { usleep(static_cast<unsigned>(ms) * 1000); }},
                     {"loads", [](long) { print("own_loads", loads().own), print("all_loads", loads().all); }}});
}
