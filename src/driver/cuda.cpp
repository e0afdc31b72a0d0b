#include "driver/cuda.h"

#include <cuda.h>
#include <dlfcn.h>

namespace unstall::driver {
namespace {

template <class Function, class... Arguments>
bool call(const char* name, Arguments... arguments) {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  auto* function = reinterpret_cast<Function*>(dlsym(library, name));
  const bool succeeded = function != nullptr && function(arguments...) == CUDA_SUCCESS;
  dlclose(library);
  return succeeded;
}

#define UNSTALL_DRIVER_CALL(name, ...) call<decltype(name)>(#name, __VA_ARGS__)

}  // namespace

int driver_version() {
  int version = 0;
  UNSTALL_DRIVER_CALL(cuDriverGetVersion, &version);
  return version;
}

std::vector<NamedDevice> query_devices() {
  int count = 0;
  UNSTALL_DRIVER_CALL(cuDeviceGetCount, &count);
  std::vector<NamedDevice> devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice handle = 0;
    if (!UNSTALL_DRIVER_CALL(cuDeviceGet, &handle, ordinal)) continue;
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      UNSTALL_DRIVER_CALL(cuDeviceGetAttribute, &value, which, handle);
      return static_cast<std::uint32_t>(value);
    };
    std::array<char, 256> name{};
    std::size_t memory = 0;
    UNSTALL_DRIVER_CALL(cuDeviceGetName, name.data(), static_cast<int>(name.size() - 1), handle);
    UNSTALL_DRIVER_CALL(cuDeviceTotalMem_v2, &memory, handle);
    devices.push_back({{.memory = memory,
                        .id = static_cast<std::uint32_t>(ordinal),
                        .major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                        .minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                        .sms = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                        .threads_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
                        .registers_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
                        .shared_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
                        .shared_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                        .watchdog = attribute(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)},
                       name.data()});
  }
  return devices;
}

}  // namespace unstall::driver
