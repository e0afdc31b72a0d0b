// A libcuda whose GPU is a timetable on the real clock. A kernel's handle is its mangled name, and the shared
// memory that it asks for is its duration in microseconds.
#include <cupti.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

#include "hooks.h"

namespace {

constexpr std::size_t kMemory = std::size_t{1} << 30U;

std::mutex mutex;
std::map<CUstream, std::uint64_t> busy_until;
std::map<CUevent, std::uint64_t> events;
std::atomic<std::uint32_t> last_correlation = 0;
std::atomic<CUdeviceptr> next_address = 0x1000;

template <class Parameters, class Body>
CUresult call(const char* name, const Parameters& parameters, Body body, const char* kernel = nullptr) {
  const std::uint32_t correlation = ++last_correlation;
  CUresult result = CUDA_SUCCESS;
  if (fake::hooks().on_call != nullptr) fake::hooks().on_call(name, true, correlation, &parameters, &result, kernel);
  body(correlation, result);
  if (fake::hooks().on_call != nullptr) fake::hooks().on_call(name, false, correlation, &parameters, &result, kernel);
  return result;
}

std::uint64_t enqueue(CUstream stream, std::uint64_t duration, fake::Operation operation) {
  const std::lock_guard lock(mutex);
  operation.start = std::max(fake::now() + 2000, busy_until[stream]);
  operation.end = busy_until[stream] = operation.start + duration;
  operation.stream = fake::stream_id(stream);
  if (fake::hooks().on_operation != nullptr) fake::hooks().on_operation(operation);
  return operation.end;
}

void wait_until(std::uint64_t time) {
  while (fake::now() < time) {
    if (time - fake::now() > 200'000) usleep(100);
  }
}

void nothing(std::uint32_t /*correlation*/, CUresult& /*result*/) {}

}  // namespace

fake::Hooks& fake::hooks() {
  static Hooks instance;
  return instance;
}

CUresult cuInit(unsigned /*flags*/) {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* library = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
  if (library != nullptr) reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return *version = 13000, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) { return *bytes = kMemory, CUDA_SUCCESS; }

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::string_view("Fake GPU").copy(name, static_cast<std::size_t>(length));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  static const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 233472}};
  *value = values.contains(which) ? values.at(which) : 0;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned /*y*/, unsigned /*z*/, unsigned /*x*/,
                        unsigned /*y*/, unsigned /*z*/, unsigned microseconds, CUstream stream, void** /*arguments*/,
                        void** /*extra*/) {
  const auto* name = reinterpret_cast<const char*>(function);
  const auto launch = [&](std::uint32_t correlation, CUresult&) {
    enqueue(stream, std::uint64_t{microseconds} * 1000, {.correlation = correlation, .kernel = name, .blocks = blocks});
  };
  return call("cuLaunchKernel", 0, launch, name);
}

CUresult cuMemcpyDtoH(void* /*to*/, CUdeviceptr /*from*/, std::size_t bytes) {
  return call("cuMemcpyDtoH_v2", 0, [&](std::uint32_t correlation, CUresult&) {
    wait_until(enqueue(nullptr, 2000 + bytes / 8, {.correlation = correlation, .bytes = bytes}));
  });
}

CUresult cuCtxSynchronize() {
  return call("cuCtxSynchronize", 0, [](std::uint32_t, CUresult&) {
    std::unique_lock lock(mutex);
    std::uint64_t last = 0;
    for (const auto& [stream, time] : busy_until) last = std::max(last, time);
    lock.unlock();
    wait_until(last);
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call("cuEventRecord", cuEventRecord_params{event, stream}, [&](std::uint32_t, CUresult&) {
    const std::lock_guard lock(mutex);
    events[event] = busy_until[stream];
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return call("cuStreamWaitEvent", cuStreamWaitEvent_params{stream, event, flags}, [&](std::uint32_t, CUresult&) {
    const std::lock_guard lock(mutex);
    busy_until[stream] = std::max(busy_until[stream], events[event]);
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return call("cuMemAlloc_v2", cuMemAlloc_v2_params{address, bytes}, [&](std::uint32_t, CUresult& result) {
    *address = next_address.fetch_add(bytes);
    if (bytes > kMemory) result = CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuMemFree(CUdeviceptr address) { return call("cuMemFree_v2", cuMemFree_v2_params{address}, nothing); }
extern "C" CUresult cuProfilerStart() { return call("cuProfilerStart", 0, nothing); }
extern "C" CUresult cuProfilerStop() { return call("cuProfilerStop", 0, nothing); }
