// What `unstall run` tells the shim in its child processes.
#pragma once

namespace unstall::shim {

constexpr const char* kLedgerVariable = "UNSTALL_RUN_LEDGER";
constexpr const char* kBudgetVariable = "UNSTALL_RUN_VRAM";  // in bytes; 0 is whatever is free
constexpr const char* kHostLimitVariable = "UNSTALL_RUN_HOST_LIMIT";
constexpr const char* kPatienceVariable = "UNSTALL_RUN_DRAIN_TIMEOUT";
constexpr const char* kKeepCacheVariable = "UNSTALL_RUN_KEEP_CACHE";
constexpr const char* kOverlapVariable = "UNSTALL_RUN_OVERLAP";
constexpr const char* kPlanVariable = "UNSTALL_RUN_PREWARM";
constexpr const char* kWatchVariable = "UNSTALL_WATCH";  // the name of the watcher's socket

/// JAX's own. Under --vram it is set to false, unless the user has set it.
constexpr const char* kXlaPreallocateVariable = "XLA_PYTHON_CLIENT_PREALLOCATE";

}  // namespace unstall::shim
