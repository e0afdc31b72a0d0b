// What /proc tells of other processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/time.h"

namespace unstall {

struct ProcessState {
  std::string name;
  bool has_ended = false;
  bool is_stopped = false;
  pid_t parent = 0;
  std::string stack_start;  // "0" while it ends, or where it is not shown
};

std::optional<ProcessState> state_of_process(pid_t pid);

/// For how long the thread has been ready to run and not running, since it began.
std::optional<Nanos> time_without_a_cpu(pid_t process, pid_t thread);

/// All that run below this process, parents before their children.
std::vector<pid_t> descendants();

}  // namespace unstall
