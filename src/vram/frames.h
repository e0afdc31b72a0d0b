#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/cuda_api.h"
#include "vram/accounts.h"

namespace unstall::vram {

/// Physical memory, in VRAM or in host RAM, for one device's use.
struct Frame {
  CUmemGenericAllocationHandle handle = 0;
  Bytes bytes = 0;
  CUdeviceptr alias = 0;  // a private mapping, so that copies can run while the program's address is remapped
  int device = 0;
  bool on_host = false;
};

/// Makes and frees frames. Host frames take half a second a GiB to make, so idle ones are kept. Not thread-safe.
class Frames {
 public:
  Frames(const driver::Cuda& cuda, HostAllowance& allowance, Stats& stats)
      : cuda_(cuda), allowance_(allowance), stats_(stats) {}

  /// Why the device cannot keep memory in host RAM, or nothing.
  std::string check_support(int device);
  Bytes granularity(int device) const { return kinds_.at(device).granularity; }

  std::optional<Frame> in_vram(int device, Bytes bytes);
  std::optional<Frame> on_host(int device, Bytes bytes);
  void release(std::optional<Frame>& frame);
  Bytes host_room() const { return allowance_.left() + idle_bytes_; }

  bool ensure_alias(Frame& frame) const;

  /// On failure nothing is mapped.
  CUresult map(CUdeviceptr address, const Frame& frame, const std::vector<CUmemAccessDesc>& access) const;

 private:
  struct Kinds {
    CUmemAllocationProp vram{};
    CUmemAllocationProp host{};
    Bytes granularity = 0;
  };

  void destroy(const Frame& frame) const;
  bool destroy_one_idle();

  const driver::Cuda& cuda_;
  HostAllowance& allowance_;
  Stats& stats_;
  std::map<int, Kinds> kinds_;
  std::multimap<std::pair<int, Bytes>, Frame> idle_;
  Bytes idle_bytes_ = 0;
};

inline CUmemAccessDesc full_access(int device) {
  return {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

}  // namespace unstall::vram
