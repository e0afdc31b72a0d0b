#include "cuda/physical_memory.h"

#include <algorithm>

namespace unstall::spill {
namespace {

constexpr int kOldestDriver = 12050;  // for cuCtxRecordEvent

// Idle host RAM is at most this or twice what is in use, since a training step has several sets of sizes outside in
// turn. It is also at most a quarter of the host limit. All are chosen, not measured.
constexpr Bytes kMostIdle = 2 * kGiB;
constexpr Bytes kIdleOverUsed = 2;
constexpr Bytes kLimitOverIdle = 4;

}  // namespace

PhysicalMemory::Kinds PhysicalMemory::kinds_for(int device) const {
  Kinds kinds;
  kinds.vram.type = kinds.host.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kinds.vram.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  // Any VRAM may come to hold memory that the program wants to share.
  if (cuda_.attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) != 0)
    kinds.vram.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  kinds.vram.allocFlags.gpuDirectRDMACapable =
      cuda_.attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0 ? 1 : 0;
  kinds.host.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA,
                         std::max(cuda_.attribute(device, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID), 0)};
  return kinds;
}

/// A card that supports them still refuses them where the machine has no IMEX channel, so only a trial tells.
void PhysicalMemory::allow_fabric_handles(Kinds& kinds) const {
  if (cuda_.attribute(kinds.vram.location.id, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED) == 0) return;
  CUmemAllocationProp wider = kinds.vram;
  wider.requestedHandleTypes =
      static_cast<CUmemAllocationHandleType>(wider.requestedHandleTypes | CU_MEM_HANDLE_TYPE_FABRIC);
  CUmemGenericAllocationHandle trial = 0;
  if (cuda_.cuMemCreate(&trial, kinds.granularity, &wider, 0) != CUDA_SUCCESS) return;
  cuda_.cuMemRelease(trial);
  kinds.vram = wider;
}

std::string PhysicalMemory::check_support(int device) {
  if (cuda_.version() < kOldestDriver) return "its driver is older than CUDA 12.5";
  if (cuda_.attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0) return "its memory is the host's RAM already";
  if (cuda_.attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0)
    return "it has no virtual memory management";
  Kinds& kinds = kinds_[device] = kinds_for(device);
  for (const CUmemAllocationProp* kind : {&kinds.vram, &kinds.host}) {
    std::size_t granularity = 0;
    const CUresult result = cuda_.cuMemGetAllocationGranularity(&granularity, kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (result != CUDA_SUCCESS) return cuda_.describe("cuMemGetAllocationGranularity", result);
    kinds.granularity = std::max<Bytes>(kinds.granularity, granularity);
  }
  allow_fabric_handles(kinds);
  Backing trial{.bytes = kinds.granularity, .device = device};
  const CUresult result = cuda_.cuMemCreate(&trial.handle, trial.bytes, &kinds.host, 0);
  if (result != CUDA_SUCCESS) return cuda_.describe("cuMemCreate in host RAM", result);
  const bool mapped = ensure_alias(trial);
  destroy(trial);
  return mapped ? "" : "it cannot map host RAM";
}

std::optional<Backing> PhysicalMemory::in_vram(int device, Bytes bytes) {
  Backing backing{.bytes = bytes, .device = device};
  if (cuda_.cuMemCreate(&backing.handle, bytes, &kinds_.at(device).vram, 0) != CUDA_SUCCESS) return std::nullopt;
  return backing;
}

std::optional<Backing> PhysicalMemory::on_host(int device, Bytes bytes) {
  if (const auto idle = idle_.find({device, bytes}); idle != idle_.end()) {
    idle_bytes_ -= bytes;
    return idle_.extract(idle).mapped();
  }
  while (!allowance_.take(bytes)) {
    if (!destroy_one_idle()) return std::nullopt;
  }
  const Nanos started = read_clock();
  Backing backing{.bytes = bytes, .device = device, .on_host = true};
  if (cuda_.cuMemCreate(&backing.handle, bytes, &kinds_.at(device).host, 0) != CUDA_SUCCESS) {
    allowance_.give_back(bytes);
    return std::nullopt;
  }
  host_bytes_ += bytes;
  // Now, so that no move has to wait for it.
  ensure_alias(backing);
  stats_.host_setup_ns += static_cast<std::uint64_t>(read_clock() - started);
  return backing;
}

void PhysicalMemory::release(std::optional<Backing>& backing) {
  if (backing && backing->on_host) {
    idle_.emplace(std::pair(backing->device, backing->bytes), *backing);
    idle_bytes_ += backing->bytes;
    // Other processes cannot ask for what lies idle here.
    const Bytes useful = std::max(kMostIdle, kIdleOverUsed * (host_bytes_ - idle_bytes_));
    while (idle_bytes_ > std::min(useful, allowance_.limit() / kLimitOverIdle)) destroy_one_idle();
  } else if (backing) {
    destroy(*backing);
  }
  backing.reset();
}

bool PhysicalMemory::destroy_one_idle() {
  if (idle_.empty()) return false;
  const Backing backing = idle_.extract(idle_.begin()).mapped();
  idle_bytes_ -= backing.bytes;
  host_bytes_ -= backing.bytes;
  destroy(backing);
  return true;
}

void PhysicalMemory::destroy(const Backing& backing) const {
  if (backing.alias != 0) unmap_and_free(backing.alias, backing.bytes);
  cuda_.cuMemRelease(backing.handle);
  if (backing.on_host) allowance_.give_back(backing.bytes);
}

CUdeviceptr PhysicalMemory::map_anywhere(const Backing& backing, CUmemAccess_flags access) const {
  CUdeviceptr address = 0;
  if (cuda_.cuMemAddressReserve(&address, backing.bytes, 0, 0, 0) != CUDA_SUCCESS) return 0;
  if (map(address, backing, {{{CU_MEM_LOCATION_TYPE_DEVICE, backing.device}, access}}) == CUDA_SUCCESS) return address;
  cuda_.cuMemAddressFree(address, backing.bytes);
  return 0;
}

void PhysicalMemory::unmap_and_free(CUdeviceptr address, Bytes bytes) const {
  cuda_.cuMemUnmap(address, bytes);
  cuda_.cuMemAddressFree(address, bytes);
}

bool PhysicalMemory::ensure_alias(Backing& backing) const {
  if (backing.alias == 0) backing.alias = map_anywhere(backing, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  return backing.alias != 0;
}

CUresult PhysicalMemory::map(CUdeviceptr address, const Backing& backing,
                             const std::vector<CUmemAccessDesc>& access) const {
  CUresult result = cuda_.cuMemMap(address, backing.bytes, 0, backing.handle, 0);
  if (result != CUDA_SUCCESS || access.empty()) return result;
  result = cuda_.cuMemSetAccess(address, backing.bytes, access.data(), access.size());
  if (result != CUDA_SUCCESS) cuda_.cuMemUnmap(address, backing.bytes);
  return result;
}

}  // namespace unstall::spill
