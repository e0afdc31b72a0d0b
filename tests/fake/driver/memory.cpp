// Allocation, the virtual memory API and copies.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "base/uncancellable.h"
#include "gpu.h"

using namespace fake;

namespace {

constexpr std::size_t kGranularity = std::size_t{2} << 20U;
constexpr int kHost = -1;
constexpr int kOtherProcess = -2;
constexpr CUdeviceptr kFirstAddress = CUdeviceptr{1} << 50U;  // above all of the host's

struct Physical {
  Physical(int where, std::size_t size);
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  ~Physical();

  int device;
  std::size_t bytes;
  std::span<std::uint64_t> cells;
  int file = -1;  // behind the cells, once they are exported
};

struct Mapping {
  std::shared_ptr<Physical> memory;
  std::set<int> devices;
  bool read_only = false;
};

struct Memory {
  std::map<int, std::size_t> used;
  std::map<int, std::size_t> peak;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> handles;
  std::map<CUdeviceptr, Mapping> mappings;
  CUdeviceptr next_address = kFirstAddress;
  std::size_t last_upload = 0;
  CUmemGenericAllocationHandle last_handle = 0;
}& memory = *new Memory;

Physical::Physical(int where, std::size_t size) : device(where), bytes(size) {
  const std::size_t count = size / kCell + 1;
  void* zeros = mmap(nullptr, count * sizeof cells[0], PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (zeros == MAP_FAILED) fault("the host has no memory for the cells");
  cells = {static_cast<std::uint64_t*>(zeros), count};
  memory.peak[device] = std::max(memory.peak[device], memory.used[device] += bytes);
}

Physical::~Physical() {
  memory.used[device] -= bytes;
  munmap(cells.data(), cells.size_bytes());
  if (file >= 0) close(file);
}

void map_cells(const Physical& physical, int file) {
  if (mmap(physical.cells.data(), physical.cells.size_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
           0) == MAP_FAILED)
    fault("shared cells cannot be mapped");
}

bool has_room(int device, std::size_t bytes) { return device == kHost || bytes <= card_bytes() - memory.used[device]; }

CUdeviceptr reserve(std::size_t bytes) {
  return std::exchange(memory.next_address, memory.next_address + (bytes / kGranularity + 2) * kGranularity);
}

auto holder(CUdeviceptr address) {
  auto after = memory.mappings.upper_bound(address);
  if (after == memory.mappings.begin()) return memory.mappings.end();
  --after;
  return address - after->first < after->second.memory->bytes ? after : memory.mappings.end();
}

/// Calls `visit(mapping, offset, bytes)` for each piece.
void each_piece(Range range, auto visit) {
  while (range.bytes != 0) {
    const auto found = holder(range.address);
    if (found == memory.mappings.end()) fault("address " + std::to_string(range.address) + " is not mapped");
    const std::size_t offset = range.address - found->first;
    const std::size_t bytes = std::min(range.bytes, found->second.memory->bytes - offset);
    visit(found->second, offset, bytes);
    range = {range.address + bytes, range.bytes - bytes};
  }
}

CUresult copy_now(CUdeviceptr address, std::size_t bytes, std::uint32_t correlation, auto transfer) {
  Inside inside;
  const std::uint64_t end =
      enqueue(nullptr, {.duration = 2000 + bytes / 8,
                        .operation = {.correlation = correlation, .bytes = bytes},
                        .touches =
                            [=] {
                              return std::vector<Range>{{address, address == 0 ? 0 : bytes}};
                            },
                        .effect =
                            [=, device = device_of(current_context())] {
                              std::size_t index = 0;
                              each_cell({address, address == 0 ? 0 : bytes}, device,
                                        [&](std::uint64_t& cell) { transfer(cell, kCell * index++); });
                            }});
  inside.lock.unlock();
  // A copy that outlived a cancelled thread would write into its stack while that thread ends.
  const unstall::Uncancellable uncancellable;
  wait_until(end);
  const Inside after_the_copy;
  return CUDA_SUCCESS;
}

}  // namespace

void fake::each_cell(Range range, int device, const std::function<void(std::uint64_t&)>& visit) {
  each_piece(range, [&](const Mapping& mapping, std::size_t offset, std::size_t bytes) {
    if (!mapping.devices.contains(device)) fault("device " + std::to_string(device) + " has no access");
    for (std::size_t i = offset / kCell; i * kCell < offset + bytes; ++i) {
      const std::uint64_t before = mapping.memory->cells[i];
      visit(mapping.memory->cells[i]);
      if (mapping.read_only && mapping.memory->cells[i] != before) fault("a read-only mapping was written");
    }
  });
}

std::size_t fake::bytes_on_host(Range range) {
  std::size_t total = 0;
  each_piece(range, [&](const Mapping& mapping, std::size_t, std::size_t bytes) {
    total += mapping.memory->device == kHost ? bytes : 0;
  });
  return total;
}

std::size_t fake::host_bytes_behind(CUdeviceptr address, std::size_t bytes) {
  const Inside inside;
  return bytes_on_host({address, bytes});
}

std::size_t fake::last_upload() { return memory.last_upload; }

Usage fake::usage(int device) {
  const Inside inside;
  return {memory.used[device], memory.peak[device]};
}

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  const Inside inside;
  *total = card_bytes();
  *free = *total - memory.used[device_of(current_context())];
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  const cuMemAlloc_v2_params parameters{address, bytes};
  return traced("cuMemAlloc_v2", &parameters, [&](std::uint32_t) {
    wait_until(now() + setting("FAKE_ALLOCATION_US", 0) * 1000);
    const Inside inside;
    const int device = device_of(current_context());
    if (!has_room(device, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    memory.mappings[*address = reserve(bytes)] = {std::make_shared<Physical>(device, bytes), {0, 1, 2, 3}};
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return traced("cuMemFree_v2", &address, [&](std::uint32_t) {
    const Inside inside;
    return memory.mappings.erase(address) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  *pool = reinterpret_cast<CUmemoryPool>(std::uintptr_t{0x200} + device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) { return cuDeviceGetDefaultMemPool(pool, device); }

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t bytes, CUstream /*stream*/) {
  return cuMemAlloc(address, bytes);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  cuStreamSynchronize(stream);
  return cuMemFree(address);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* /*handle*/, CUdeviceptr /*address*/) { return CUDA_SUCCESS; }
CUresult cuIpcOpenMemHandle(CUdeviceptr* /*address*/, CUipcMemHandle /*handle*/, unsigned /*flags*/) {
  return CUDA_ERROR_INVALID_VALUE;
}
CUresult cuIpcCloseMemHandle(CUdeviceptr /*address*/) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute /*which*/, void* /*value*/) {
  return CUDA_SUCCESS;
}
CUresult cuMemPoolTrimTo(CUmemoryPool /*pool*/, std::size_t /*bytes*/) { return CUDA_SUCCESS; }

CUresult cuMemPoolGetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute /*which*/, void* value) {
  *static_cast<cuuint64_t*>(value) = 0;
  return CUDA_SUCCESS;
}

/// Makes a buffer of VRAM for itself, as the real driver does for code and local memory.
CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  return cuMemAlloc(reinterpret_cast<CUdeviceptr*>(array), shape->Width * shape->Height);
}

CUresult cuMemGetAllocationGranularity(std::size_t* bytes, const CUmemAllocationProp* /*kind*/,
                                       CUmemAllocationGranularity_flags /*which*/) {
  *bytes = kGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t bytes, const CUmemAllocationProp* kind,
                     unsigned long long flags) {
  const cuMemCreate_params parameters{handle, bytes, kind, flags};
  return traced("cuMemCreate", &parameters, [&](std::uint32_t) {
    const Inside inside;
    const int device = kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? kind->location.id : kHost;
    if (bytes % kGranularity != 0) return CUDA_ERROR_INVALID_VALUE;
    if ((kind->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0 && setting("FAKE_FABRIC", 1) == 0)
      return CUDA_ERROR_NOT_PERMITTED;
    if (!has_room(device, bytes) || should_fail()) return CUDA_ERROR_OUT_OF_MEMORY;
    memory.handles[*handle = ++memory.last_handle] = std::make_shared<Physical>(device, bytes);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return traced("cuMemRelease", &handle, [&](std::uint32_t) {
    const Inside inside;
    if (memory.handles.erase(handle) != 1) fault("an unknown handle was released");
    return CUDA_SUCCESS;
  });
}

CUresult cuMemExportToShareableHandle(void* out, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType /*type*/, unsigned long long /*flags*/) {
  const Inside inside;
  const auto found = memory.handles.find(handle);
  if (found == memory.handles.end() || found->second->device == kHost) return CUDA_ERROR_INVALID_VALUE;
  Physical& physical = *found->second;
  if (physical.file < 0) {
    physical.file = memfd_create("cells", MFD_CLOEXEC);
    if (write(physical.file, physical.cells.data(), physical.cells.size_bytes()) < 0) fault("cells cannot be shared");
    map_cells(physical, physical.file);
  }
  *static_cast<int*>(out) = dup(physical.file);
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shared,
                                        CUmemAllocationHandleType /*type*/) {
  const Inside inside;
  const auto file = static_cast<int>(reinterpret_cast<std::intptr_t>(shared));
  struct stat status {};
  if (fstat(file, &status) != 0) return CUDA_ERROR_INVALID_VALUE;
  const auto physical = std::make_shared<Physical>(kOtherProcess, (status.st_size / sizeof(std::uint64_t) - 1) * kCell);
  map_cells(*physical, file);
  memory.handles[*handle = ++memory.last_handle] = physical;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t bytes, std::size_t /*alignment*/, CUdeviceptr /*hint*/,
                             unsigned long long /*flags*/) {
  const Inside inside;
  if (should_fail()) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reserve(bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t bytes) {
  const Inside inside;
  const auto next = memory.mappings.lower_bound(address);
  if (next != memory.mappings.end() && next->first < address + bytes) fault("a mapped range was freed");
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, std::size_t bytes, std::size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long /*flags*/) {
  const Inside inside;
  const auto found = memory.handles.find(handle);
  if (found == memory.handles.end() || found->second->bytes != bytes || offset != 0 ||
      holder(address) != memory.mappings.end()) {
    fault("a bad mapping was asked for");
  }
  if (should_fail()) return CUDA_ERROR_OUT_OF_MEMORY;
  memory.mappings[address] = {found->second};
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t bytes) {
  if (hooks().before_unmap != nullptr) hooks().before_unmap();
  const Inside inside;
  if (is_in_use({address, bytes})) fault("a range was unmapped while queued work uses it");
  each_piece({address, bytes}, [](auto&&...) {});
  memory.mappings.erase(memory.mappings.find(address), memory.mappings.lower_bound(address + bytes));
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t bytes, const CUmemAccessDesc* access, std::size_t count) {
  static const long takes = setting("FAKE_MAPPING_US", 0) * 1000;
  wait_until(now() + takes);
  const Inside inside;
  if (should_fail()) return CUDA_ERROR_OUT_OF_MEMORY;
  each_piece({address, bytes}, [&](Mapping& mapping, std::size_t, std::size_t) {
    for (std::size_t i = 0; i < count; ++i) mapping.devices.insert(access[i].location.id);
    mapping.read_only = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READ;
  });
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* out, CUpointer_attribute which, CUdeviceptr address) {
  const Inside inside;
  const auto found = holder(address);
  if (found == memory.mappings.end()) return CUDA_ERROR_INVALID_VALUE;
  const auto give = [out]<class Value>(Value value) { return *static_cast<Value*>(out) = value, CUDA_SUCCESS; };
  switch (which) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(found->second.memory->device == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return give(found->first);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return give(found->second.memory->bytes);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return give(0U);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, std::size_t* bytes, CUdeviceptr address) {
  const Inside inside;
  const auto found = holder(address);
  if (found == memory.mappings.end()) return CUDA_ERROR_NOT_FOUND;
  *base = found->first;
  *bytes = found->second.memory->bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender, std::size_t bytes,
                           CUstream stream) {
  return traced("cuMemcpyAsync", nullptr, [&](std::uint32_t correlation) {
    const Inside inside;
    if (should_fail()) return CUDA_ERROR_OUT_OF_MEMORY;
    // Copies from and to the host's own memory only take their time.
    if (from < kFirstAddress) memory.last_upload = bytes;
    if (std::min(to, from) < kFirstAddress) {
      enqueue(stream, {.duration = bytes / kLinkBytesPerNs});
      return CUDA_SUCCESS;
    }
    const auto copy = [=] {
      std::vector<std::uint64_t> cells;
      each_cell({from, bytes}, device_of(sender), [&](std::uint64_t& cell) { cells.push_back(cell); });
      each_cell({to, bytes}, device_of(receiver),
                [next = cells.begin()](std::uint64_t& cell) mutable { cell = *next++; });
    };
    const bool crosses_link = bytes_on_host({to, bytes}) + bytes_on_host({from, bytes}) != 0;
    enqueue(stream, {.duration = bytes / kLinkBytesPerNs / (crosses_link ? 1 : 30),
                     .operation = {.correlation = correlation, .bytes = bytes},
                     .touches =
                         [=] {
                           return std::vector<Range>{{to, bytes}, {from, bytes}};
                         },
                     .effect = copy});
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return cuMemcpyPeerAsync(to, current_context(), from, current_context(), bytes, stream);
}

/// From address 0 it only takes the time.
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  return traced("cuMemcpyDtoH_v2", nullptr, [&](std::uint32_t correlation) {
    return copy_now(from, bytes, correlation, [to](std::uint64_t& cell, std::size_t offset) {
      std::memcpy(static_cast<char*>(to) + offset, &cell, sizeof cell);
    });
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  return copy_now(to, bytes, 0, [from](std::uint64_t& cell, std::size_t offset) {
    std::memcpy(&cell, static_cast<const char*>(from) + offset, sizeof cell);
  });
}
