// Where the host was while it made no GPU call, by the sampled stacks.
#pragma once

#include <map>
#include <span>

#include "trace/trace.h"

namespace unstall {

struct HostSilence {
  Nanos start = 0;
  Nanos end = 0;
  std::uint32_t thread = 0;  // which ended it
};

/// By stack. Each sample stands for the time around it.
std::map<FrameId, Nanos> sampled_time(const Process& process, std::span<const HostSilence> silences);

}  // namespace unstall
