// Questions to the driver that the process has already loaded. None of them loads it or creates a context.
#pragma once

#include <string>
#include <vector>

#include "trace/events.h"

namespace unstall::driver {

/// As 1000 * major + 10 * minor; 0 where no driver is loaded.
int driver_version();

struct NamedDevice {
  Device device;
  std::string name;
};

/// Empty until the program's cuInit has returned.
std::vector<NamedDevice> query_devices();

}  // namespace unstall::driver
