#pragma once

#include <map>
#include <string>

#include "protocol/run_summary.h"

namespace unstall {

namespace shim {
struct Ledger;
}

/// The fixes that need no source change.
struct RunOptions {
  std::optional<Bytes> vram;  // 0 is whatever is free
  std::optional<Bytes> host_limit;
  std::optional<Nanos> drain_timeout;
  bool keep_cache = false;
  bool overlap = false;
  std::string prewarm;
  int connections = 0;
  std::vector<std::string> apply;  // remedies
  std::string stats;
  std::string watch;  // watch::Watcher::address(), to have the steps timed
};

/// What one command's processes share: the environment that applies the fixes, and the ledger of their results.
class ShimRun {
 public:
  /// A fix that cannot be applied gets a warning, and the program runs without it.
  explicit ShimRun(const RunOptions& options);
  ShimRun(const ShimRun&) = delete;
  ShimRun& operator=(const ShimRun&) = delete;
  ~ShimRun();

  const std::map<std::string, std::string>& environment() const { return environment_; }

  /// Warns of a plan that cannot be used. Call once the program has started, which then need not wait for the reading.
  void check_plan();

  RunSummary summary() const;

 private:
  bool inject();

  std::map<std::string, std::string> environment_;
  std::string folder_;
  shim::Ledger* ledger_ = nullptr;
  std::optional<Bytes> host_limit_;  // set under --vram
  bool overlap_;
  std::string plan_;  // empty once it is known to be of no use
};

}  // namespace unstall
