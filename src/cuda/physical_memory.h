#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cuda/cuda_api.h"
#include "protocol/spill_accounts.h"

namespace unstall::spill {

/// Physical memory, in VRAM or in host RAM, for one device's use.
struct Backing {
  CUmemGenericAllocationHandle handle = 0;
  Bytes bytes = 0;
  CUdeviceptr alias = 0;  // a private mapping, for copies while the program's address is unmapped
  int device = 0;
  bool on_host = false;
};

/// Makes and frees backings. Host RAM takes half a second a GiB to set up, so some is kept idle. Not thread-safe.
class PhysicalMemory {
 public:
  PhysicalMemory(const driver::Cuda& cuda, HostAllowance& allowance, Stats& stats)
      : cuda_(cuda), allowance_(allowance), stats_(stats) {}

  /// Why the device cannot keep memory in host RAM, or nothing.
  std::string check_support(int device);
  Bytes granularity(int device) const { return kinds_.at(device).granularity; }

  unsigned handle_types(int device) const { return kinds_.at(device).vram.requestedHandleTypes; }

  std::optional<Backing> in_vram(int device, Bytes bytes);
  std::optional<Backing> on_host(int device, Bytes bytes);
  void release(std::optional<Backing>& backing);
  Bytes host_room() const { return allowance_.left() + idle_bytes_; }

  bool ensure_alias(Backing& backing) const;

  /// At new addresses, for the backing's own device. 0 on failure.
  CUdeviceptr map_anywhere(const Backing& backing, CUmemAccess_flags access) const;
  void unmap_and_free(CUdeviceptr address, Bytes bytes) const;

  /// On failure nothing is mapped.
  CUresult map(CUdeviceptr address, const Backing& backing, const std::vector<CUmemAccessDesc>& access) const;

 private:
  struct Kinds {
    CUmemAllocationProp vram{};
    CUmemAllocationProp host{};
    Bytes granularity = 0;
  };

  Kinds kinds_for(int device) const;
  void allow_fabric_handles(Kinds& kinds) const;
  void destroy(const Backing& backing) const;
  bool destroy_one_idle();

  const driver::Cuda& cuda_;
  HostAllowance& allowance_;
  Stats& stats_;
  std::map<int, Kinds> kinds_;
  std::multimap<std::pair<int, Bytes>, Backing> idle_;
  Bytes idle_bytes_ = 0;
  Bytes host_bytes_ = 0;  // idle or not
};

inline CUmemAccessDesc full_access(int device) {
  return {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

}  // namespace unstall::spill
