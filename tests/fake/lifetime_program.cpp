// A short program with a random life: threads count in device memory, load code, open libraries and fork, until one is
// cancelled and the process ends in one of five ways. It runs on the fake driver and on the real one.
//   lifetime_program SEED [PLUG_IN]
// With no plug-in it is gentle, as the real driver needs: it cancels and exits only between calls.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <random>
#include <shared_mutex>

#include "base/uncancellable.h"
#include "script.h"

using namespace fake;

namespace {

/// The fake driver knows this kernel by its name. It touches the first word of every 512 bytes.
constexpr const char* kCode = R"(
.version 6.3
.target sm_50
.address_size 64
.visible .entry add(.param .u64 address, .param .u64 bytes, .param .u64 value, .param .u64 overwrites) {
  .reg .u64 place, end, amount, mode, word;
  .reg .u32 thread;
  .reg .pred done, adds;
  ld.param.u64 place, [address];
  ld.param.u64 end, [bytes];
  ld.param.u64 amount, [value];
  ld.param.u64 mode, [overwrites];
  setp.eq.u64 adds, mode, 0;
  add.u64 end, end, place;
  mov.u32 thread, %tid.x;
  mad.wide.u32 place, thread, 512, place;
NEXT:
  setp.ge.u64 done, place, end;
  @done ret;
  mov.u64 word, 0;
  @adds ld.global.u64 word, [place];
  add.u64 word, word, amount;
  st.global.u64 [place], word;
  add.u64 place, place, 131072;
  bra NEXT;
}
)";
constexpr unsigned kThreads = 256;  // times 512 is the kernel's stride
constexpr std::size_t kMiB = std::size_t{1} << 20U;

const char* plug_in = nullptr;
std::atomic<bool> stopping = false;

/// The program keeps its own use of the loader apart from its forks and its end. Only unstall's could then collide.
std::mutex& loader = *new std::mutex;
std::shared_mutex& in_driver = *new std::shared_mutex;

void fork_child(unsigned choice) {
  const unstall::Uncancellable uncancellable;
  std::unique_lock lock(loader);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    if (dlopen("libresolv.so.2", RTLD_NOW) == nullptr) std::_Exit(1);
    if (choice % 3 == 0) execlp("true", "true", nullptr);
    choice % 3 == 1 && plug_in != nullptr ? std::exit(0) : std::_Exit(0);
  }
  lock.unlock();
  int status = 1;
  require(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
}

void open_and_close() {
  const unstall::Uncancellable uncancellable;
  const std::lock_guard lock(loader);
  void* library = dlopen(plug_in != nullptr ? plug_in : "libanl.so.1", RTLD_NOW);
  require(library != nullptr && dlclose(library) == 0);
}

class Worker {
 public:
  explicit Worker(unsigned seed) : random_(seed) {
    const unstall::Uncancellable uncancellable;
    const std::shared_lock lock(in_driver);
    enter_device(0);
    require(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
    load();
  }

  void act() {
    Counter& counter = counters_.at(random_() % counters_.size());
    const unsigned choice = random_() % 16;
    if (counter.bytes == 0) return allocate(counter);
    switch (choice) {
      case 0: return fork_child(random_());
      case 1: return open_and_close();
      case 2: return load();
      case 3: return verify(counter);
      case 4: return free(counter);
      default: return add(counter, 0);
    }
  }

 private:
  struct Counter {
    CUdeviceptr address = 0;
    std::uint64_t bytes = 0;
    std::uint64_t value = 0;
  };

  void load() {
    const unstall::Uncancellable uncancellable;
    require(cuStreamSynchronize(stream_));
    const std::lock_guard lock(loader);
    if (module_ != nullptr) require(cuModuleUnload(module_));
    require(cuModuleLoadData(&module_, kCode));
    require(cuModuleGetFunction(&add_, module_, "add"));
  }

  void allocate(Counter& counter) {
    counter = {.bytes = 4 * kMiB * (1 + random_() % 2)};
    require(cuMemAlloc(&counter.address, counter.bytes));
    add(counter, UINT64_MAX);
  }

  void add(Counter& counter, std::uint64_t overwrites) {
    std::uint64_t one = 1;
    std::array<void*, 4> arguments{&counter.address, &counter.bytes, &one, &overwrites};
    require(cuLaunchKernel(add_, 1, 1, 1, kThreads, 1, 1, 100, stream_, arguments.data(), nullptr));
    ++counter.value;
  }

  void verify(const Counter& counter) {
    std::uint64_t found = 0;
    require(cuStreamSynchronize(stream_));
    require(cuMemcpyDtoH(&found, counter.address + counter.bytes - 512, sizeof found));
    require(found == counter.value);
  }

  void free(Counter& counter) {
    verify(counter);
    require(cuMemFree(counter.address));
    counter = {};
  }

  std::minstd_rand random_;
  CUstream stream_ = nullptr;
  CUmodule module_ = nullptr;
  CUfunction add_ = nullptr;
  std::array<Counter, 3> counters_{};
};

void* work(void* seed) {
  for (Worker worker(static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(seed))); !stopping; pthread_testcancel()) {
    if (plug_in != nullptr) {
      worker.act();
    } else {
      const unstall::Uncancellable uncancellable;
      const std::shared_lock lock(in_driver);
      worker.act();
    }
  }
  return nullptr;
}

[[noreturn]] void end(unsigned way) {
  if (plug_in == nullptr) {
    stopping = true;
    in_driver.lock();
  }
  loader.lock();
  if (way == 0) std::_Exit(0);
  if (way == 1) execlp("true", "true", nullptr);
  std::exit(0);
}

}  // namespace

int main(int count, char** words) {
  require(count >= 2);
  std::seed_seq seed{std::strtoul(words[1], nullptr, 10)};
  std::mt19937 random(seed);
  plug_in = count > 2 ? words[2] : nullptr;
  const auto pause = [&] { usleep(random() % 4 == 0 ? 0 : random() % 40'000); };
  enter_device(0);
  std::array<pthread_t, 3> threads{};
  for (pthread_t& thread : threads)
    require(pthread_create(&thread, nullptr, work, reinterpret_cast<void*>(std::uintptr_t{random()})) == 0);
  pause();
  {
    const std::lock_guard lock(loader);
    pthread_cancel(threads[0]);
  }
  pthread_join(threads[0], nullptr);
  pause();
  const unsigned way = random() % 5;
  if (way < 3) end(way);
  if (way == 3) {
    pthread_create(
        threads.data(), nullptr, [](void*) -> void* { end(2); }, nullptr);
    pthread_join(threads[0], nullptr);
  }
  stopping = true;
  pthread_join(threads[1], nullptr);
  pthread_join(threads[2], nullptr);
  require(cuDevicePrimaryCtxRelease(0));
}
