#include "inject/shim/process.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>

#include "base/fork_guard.h"
#include "inject/shim/interposer.h"
#include "protocol/shim_settings.h"

namespace unstall::shim {
namespace {

std::atomic<Process*> current = nullptr;
std::atomic<bool> forked = false;

void* driver_library() { return dlopen(driver::kDriverLibrary, RTLD_LAZY | RTLD_NOLOAD); }

bool is_driver_initialised() {
  void* library = driver_library();
  const auto get_context = library == nullptr
                               ? nullptr
                               : reinterpret_cast<decltype(&cuCtxGetCurrent)>(real_dlsym(library, "cuCtxGetCurrent"));
  CUcontext context = nullptr;
  return get_context != nullptr && get_context(&context) == CUDA_SUCCESS;
}

/// Before the program can change its environment, or fork while another thread reads it.
[[gnu::constructor]] void read_settings() { settings(); }

}  // namespace

const Settings& settings() {
  static const Settings& read = *[] {
    const auto text = [](const char* variable) { return getenv(variable) == nullptr ? "" : getenv(variable); };
    const auto number = [&](const char* variable) { return std::strtoull(text(variable), nullptr, 10); };
    auto* result = new Settings{.host_limit = number(kHostLimitVariable),
                                .patience = static_cast<Nanos>(number(kPatienceVariable)),
                                .keep_cache = number(kKeepCacheVariable) != 0,
                                .overlap = number(kOverlapVariable) != 0,
                                .ledger = text(kLedgerVariable),
                                .plan = text(kPlanVariable),
                                .watcher = text(kWatchVariable)};
    if (*text(kBudgetVariable) != '\0') result->budget = number(kBudgetVariable);
    return result;
  }();
  return read;
}

Spilling::Spilling(const driver::Cuda& driver, spill::HostAllowance& allowance, spill::Stats& counters)
    : Manager(driver, allowance, counters, *settings().budget, settings().patience, [this] { return bypasses.find(); }),
      arguments(driver),
      bypasses(real_dlsym_address()),
      ipc(*this) {}

void Spilling::count_fixed(std::uint64_t key, const Fixed& memory) {
  fixed[key] = memory;
  store.add_fixed(memory.context.device, static_cast<std::int64_t>(memory.bytes));
}

void Spilling::uncount_fixed(std::uint64_t key) {
  if (const auto found = fixed.extract(key))
    store.add_fixed(found.mapped().context.device, -static_cast<std::int64_t>(found.mapped().bytes));
}

std::optional<int> Spilling::device_of(CUmemoryPool pool) const {
  if (const auto found = pool_devices.find(pool); found != pool_devices.end()) return found->second;
  for (const spill::Context& context : contexts.all()) {
    CUmemoryPool standard = nullptr;
    if (cuda.cuDeviceGetDefaultMemPool(&standard, context.device) == CUDA_SUCCESS && standard == pool)
      return context.device;
  }
  return std::nullopt;
}

void Spilling::forget_code() {
  arguments.forget_layouts();
  overlap.forget_code();
}

void Spilling::end_context(CUcontext context) {
  ipc.forget(context);
  forget(context);
  forget_code();
  std::vector<std::uint64_t> gone;
  for (const auto& [key, memory] : fixed) {
    if (memory.context.handle == context) gone.push_back(key);
  }
  for (const std::uint64_t key : gone) uncount_fixed(key);
}

Process::Process(const driver::Cuda& driver)
    : cuda(driver),
      ledger(Ledger::map(settings().ledger)),
      entry(ledger.claim()),
      allowance(ledger, entry, settings().host_limit) {
  if (settings().budget) spilling.emplace(cuda, allowance, entry.vram);
  if (!settings().plan.empty()) plan_loader.emplace(cuda, settings().plan, ledger.warned_of_plan, entry.prewarm);
}

Process* process() {
  if (Process* known = current.load(std::memory_order_acquire)) return known;
  if (forked) return nullptr;
  const ForkGuard guard;
  if (!is_driver_initialised()) return nullptr;
  // Looking names up takes the loader's lock, whose holder may be a constructor that waits for `once`.
  const driver::Cuda cuda(driver_library(), real_dlsym);
  static std::once_flag once;
  std::call_once(once, [&] {
    pthread_atfork(nullptr, nullptr, [] {
      forked = true;
      current = nullptr;
      known_spilling = nullptr;
    });
    auto* made = new Process(cuda);
    if (made->spilling) known_spilling = &*made->spilling;
    current = made;
  });
  return current;
}

bool yield_vram_to_driver() {
  Spilling* state = spilling();
  if (state == nullptr) return false;
  const std::lock_guard lock(state->mutex);
  return state->store.yield_to_driver(state->contexts.current().device);
}

}  // namespace unstall::shim
