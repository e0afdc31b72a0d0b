// PM sampling. Kernels keep an SM's 32 warps busy, except that "uneven" dwindles to 1 after a quarter of its time.
// FAKE_COUNTERS_DENIED refuses it, and FAKE_COUNTER_SKEW_US puts its clock off.
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "hooks.h"

namespace {

struct Sample {
  std::uint64_t start = 0;
  double warps = 0;
};

struct Sampler {
  std::mutex mutex;
  std::vector<fake::Operation> kernels;
  std::vector<Sample> decoded;
  std::uint64_t interval = 0;
  std::uint64_t next = 0;
  std::size_t capacity = 0;
}& sampler = *new Sampler;

std::atomic<bool> destroyed = false;

double warps_at(std::uint64_t time) {
  for (const fake::Operation& kernel : sampler.kernels) {
    if (time < kernel.start || time >= kernel.end) continue;
    return std::string_view(kernel.kernel) == "uneven" && 4 * (time - kernel.start) > kernel.end - kernel.start ? 1
                                                                                                                : 32;
  }
  return 0;
}

}  // namespace

void fake::count_warps(const Operation& operation) {
  const std::lock_guard lock(sampler.mutex);
  if (sampler.next == 0 || operation.kernel == nullptr) return;
  // On a slow host, the time for which the kernel was planned may have been decoded before it is told of here.
  const std::uint64_t late = std::max(sampler.next, operation.start) - operation.start;
  Operation& kernel = sampler.kernels.emplace_back(operation);
  kernel.start += late;
  kernel.end += late;
}

/// As the real one, it takes a while, and makes static objects that must not be used once they are destroyed.
CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params*) {
  (void)std::atexit([] {
    destroyed = true;
    usleep(30'000);
  });
  usleep(20'000);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params*) {
  return CUPTI_SUCCESS;
}
CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params*) { return CUPTI_SUCCESS; }

CUptiResult cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params*) {
  return std::getenv("FAKE_COUNTERS_DENIED") != nullptr ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params* call) {
  sampler.interval = call->samplingInterval;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params* call) {
  call->counterDataSize = sampler.capacity = call->maxSamples;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(CUpti_PmSampling_CounterDataImage_Initialize_Params*) {
  sampler.decoded.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params*) {
  const std::lock_guard lock(sampler.mutex);
  sampler.next = fake::now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params* call) {
  if (destroyed) std::abort();
  const std::lock_guard lock(sampler.mutex);
  for (; sampler.next + sampler.interval < fake::now() && sampler.decoded.size() < sampler.capacity;
       sampler.next += sampler.interval)
    sampler.decoded.push_back({sampler.next, warps_at(sampler.next + sampler.interval / 2)});
  std::erase_if(sampler.kernels, [](const fake::Operation& kernel) { return kernel.end < sampler.next; });
  call->decodeStopReason = sampler.decoded.size() == sampler.capacity
                               ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                               : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params* call) {
  call->numCompletedSamples = sampler.decoded.size();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params* call) {
  const char* skew = std::getenv("FAKE_COUNTER_SKEW_US");
  call->startTimestamp =
      sampler.decoded.at(call->sampleIndex).start + (skew == nullptr ? 0 : 1000 * std::strtoull(skew, nullptr, 10));
  call->endTimestamp = call->startTimestamp + sampler.interval;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params* call) {
  *call->pMetricValues = sampler.decoded.at(call->rangeIndex).warps;
  return CUPTI_SUCCESS;
}
