#include "runner/shim_run.h"

#include <cstring>
#include <fstream>

#include "base/host_memory.h"
#include "base/say.h"
#include "protocol/ledger.h"
#include "protocol/plan.h"
#include "protocol/shim_settings.h"
#include "runner/installation.h"

namespace unstall {
namespace {

namespace fs = std::filesystem;

constexpr const char* kShim = "libunstall_shim.so";
constexpr Nanos kDrainTimeout = 2 * kSecond;

std::string make_private_folder() {
  for (const char* parent : std::initializer_list<const char*>{std::getenv("TMPDIR"), "/tmp", "/dev/shm"}) {
    if (parent == nullptr || *parent != '/' || std::strpbrk(parent, " :") != nullptr) continue;
    if (std::string name = std::string(parent) + "/unstall-XXXXXX"; mkdtemp(name.data()) != nullptr) return name;
  }
  return "";
}

void add_process(const spill::Stats& stats, SpillSummary& all) {
  const auto time = [](const spill::Counter& counter) { return static_cast<Nanos>(counter.load()); };
  all.budget = std::max<Bytes>(all.budget, stats.budget);
  all.peak += stats.peak;
  all.peak_outside += stats.peak_outside;
  all.placed_outside += stats.placed_outside;
  all.over_budget += stats.over_budget;
  all.bytes_in += stats.bytes_in;
  all.bytes_out += stats.bytes_out;
  all.moves += stats.moves;
  all.move_time += time(stats.move_ns);
  all.in_place_time += time(stats.in_place_ns);
  all.host_setup_time += time(stats.host_setup_ns);
  all.drain_time_lost += time(stats.drain_ns_lost);
  all.drains_given_up += stats.drains_given_up;
  all.redirected += stats.redirected;
  all.bytes_prefetched += stats.bytes_prefetched;
  all.trial_time += time(stats.trial_ns);
  all.refused += stats.refused;
  all.cache_flushes += stats.cache_flushes;
  all.flush_unanswered = all.flush_unanswered || stats.flush_unanswered != 0;
  all.link_gb_s = std::max(all.link_gb_s, static_cast<double>(stats.link_bytes_per_second) / 1e9);
  if (stats.turn_launches == 0 || time(stats.turn_ns) < all.turn_time) return;
  all.turn_launches = stats.turn_launches;
  all.turn_bytes = stats.turn_bytes;
  all.turn_time = time(stats.turn_ns);
}

void add_process(const prewarm::Stats& stats, PrewarmSummary& all) {
  all.hits += stats.hits;
  all.late += stats.late;
  all.unplanned += stats.unplanned;
  all.modules += stats.modules;
  all.kernels += stats.kernels;
  all.pipeline_caches += stats.pipeline_caches;
  all.stale += stats.stale;
  all.load_time += static_cast<Nanos>(stats.load_ns.load());
}

}  // namespace

bool ShimRun::inject() {
  std::string library = injected_library(kShim);
  if (!fs::exists(library)) {
    say("this installation lacks " + library + ". The program runs as it is.");
    return false;
  }
  folder_ = make_private_folder();
  const std::string path = folder_ + "/ledger";
  // Written out, since a mapped hole on a full disk would kill the program.
  if (folder_.empty() || !(std::ofstream(path, std::ios::binary) << std::string(sizeof(shim::Ledger), '\0')).flush()) {
    say("cannot write a temporary file; set TMPDIR. The program runs as it is.");
    return false;
  }
  ledger_ = &shim::Ledger::map(path);
  if (library.find_first_of(" :") != std::string::npos) {
    // LD_PRELOAD has no way to quote these.
    fs::create_symlink(library, folder_ + "/" + kShim);
    library = folder_ + "/" + kShim;
  }
  const char* others = std::getenv("LD_PRELOAD");
  environment_["LD_PRELOAD"] = others == nullptr || *others == '\0' ? library : others + (":" + library);
  environment_[shim::kLedgerVariable] = path;
  environment_.merge(vulkan_layer_environment());
  return true;
}

ShimRun::ShimRun(const RunOptions& options) : overlap_(options.overlap) {
  if (options.connections != 0) environment_["CUDA_DEVICE_MAX_CONNECTIONS"] = std::to_string(options.connections);
  if ((!options.vram && options.prewarm.empty() && options.watch.empty()) || !inject()) return;
  if (!options.watch.empty()) environment_[shim::kWatchVariable] = options.watch;
  plan_ = options.prewarm;
  if (!plan_.empty()) environment_[shim::kPlanVariable] = fs::absolute(plan_);
  if (!options.vram) return;
  host_limit_ = options.host_limit ? *options.host_limit : available_host_memory() / 2;
  environment_[shim::kBudgetVariable] = std::to_string(*options.vram);
  environment_[shim::kHostLimitVariable] = std::to_string(*host_limit_);
  environment_[shim::kPatienceVariable] = std::to_string(options.drain_timeout.value_or(kDrainTimeout));
  environment_[shim::kKeepCacheVariable] = options.keep_cache ? "1" : "0";
  environment_[shim::kOverlapVariable] = options.overlap ? "1" : "0";
  if (std::getenv(shim::kXlaPreallocateVariable) == nullptr) environment_[shim::kXlaPreallocateVariable] = "false";
}

ShimRun::~ShimRun() {
  if (std::error_code ignored; !folder_.empty()) fs::remove_all(folder_, ignored);
}

void ShimRun::check_plan() {
  if (!plan_.empty() && !prewarm::read_plan(plan_, ledger_->warned_of_plan)) plan_.clear();
}

RunSummary ShimRun::summary() const {
  RunSummary summary;
  if (ledger_ == nullptr) return summary;
  summary.processes = ledger_->count;
  if (host_limit_) summary.vram = SpillSummary{.host_limit = *host_limit_, .overlap = overlap_};
  if (!plan_.empty()) summary.prewarm.emplace();
  for (const shim::Ledger::Entry& entry : ledger_->claimed()) {
    if (summary.vram) add_process(entry.vram, *summary.vram);
    if (summary.prewarm) add_process(entry.prewarm, *summary.prewarm);
  }
  return summary;
}

}  // namespace unstall
