#pragma once

#include <cuda.h>

#include <string>

#include "base/time.h"

namespace unstall::driver {

// clang-format off
#define UNSTALL_CUDA_FUNCTIONS(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) \
  X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDeviceTotalMem) \
  X(cuDeviceGetDefaultMemPool) X(cuDeviceGetMemPool) \
  X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxGetState) \
  X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxSynchronize) X(cuCtxRecordEvent) \
  X(cuCtxFromGreenCtx) X(cuThreadExchangeStreamCaptureMode) \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent) X(cuStreamIsCapturing) \
  X(cuStreamGetCtx) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize) X(cuEventElapsedTime) \
  X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemcpyAsync) X(cuMemcpyDtoH) \
  X(cuPointerGetAttribute) X(cuMemcpyPeerAsync) X(cuMemExportToShareableHandle) X(cuMemImportFromShareableHandle) \
  X(cuMemGetAllocationGranularity) X(cuMemCreate) X(cuMemRelease) X(cuMemAddressReserve) X(cuMemAddressFree) \
  X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) \
  X(cuLibraryLoadData) X(cuLibraryUnload) X(cuLibraryGetKernel) X(cuKernelGetFunction) X(cuKernelGetParamInfo) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncLoad) X(cuFuncGetParamInfo) X(cuLaunchKernel) \
  X(cuFuncGetName) X(cuKernelGetName) \
  X(cuGraphGetNodes) X(cuGraphNodeGetType) X(cuGraphKernelNodeGetParams) X(cuGraphChildGraphNodeGetGraph)
// clang-format on

constexpr const char* kDriverLibrary = "libcuda.so.1";

/// The driver's functions, found at run time. One that this driver lacks gives CUDA_ERROR_NOT_SUPPORTED.
struct Cuda {
  using Lookup = void* (*)(void* library, const char* name);

  /// `library` comes from dlopen, and may be null.
  Cuda(void* library, Lookup lookup);

  /// As 1000 * major + 10 * minor; 0 where there is no driver.
  int version() const;

  /// 0 where the driver does not know it.
  int attribute(int device, CUdevice_attribute which) const;

  /// "cuInit failed: CUDA_ERROR_NO_DEVICE (no CUDA-capable device is detected)"
  std::string describe(const std::string& call, CUresult result) const;

#define UNSTALL_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  UNSTALL_CUDA_FUNCTIONS(UNSTALL_DECLARE)
#undef UNSTALL_DECLARE
};

/// Makes a context current for a scope. Null leaves things as they are.
class InContext {
 public:
  InContext(const Cuda& cuda, CUcontext context)
      : cuda_(cuda), pushed_(context != nullptr && cuda.cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    if (CUcontext popped = nullptr; pushed_) cuda_.cuCtxPopCurrent(&popped);
  }

 private:
  const Cuda& cuda_;
  bool pushed_;
};

/// While a thread captures a graph, the driver refuses some calls on all threads and spoils the capture. This exempts
/// the calling thread, which must then keep away from the captured streams.
class BesideCaptures {
 public:
  explicit BesideCaptures(const Cuda& cuda) : cuda_(cuda) { cuda.cuThreadExchangeStreamCaptureMode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { cuda_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Cuda& cuda_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Marks this thread's calls as unstall's own, so that a recording does not blame them on the program.
class OwnWork {
 public:
  OwnWork() : outermost_(since == 0) {
    if (outermost_) since = read_clock();
  }
  OwnWork(const OwnWork&) = delete;
  OwnWork& operator=(const OwnWork&) = delete;
  ~OwnWork() {
    if (outermost_) since = 0;
  }

  static inline thread_local Nanos since = 0;

 private:
  bool outermost_;
};

}  // namespace unstall::driver
