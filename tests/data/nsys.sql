-- A small Nsight Systems export. Processes 100 and 200 use the same correlation ids.
-- A global id is (1 << 48) | (pid << 24) | thread.
PRAGMA page_size = 512;
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES (1, 'void shade<4>(float *)'), (2, 'cudaLaunchKernel_v7000'), (3, 'cudaMemcpy_v3020'),
  (4, 'cudaStreamSynchronize_v3020'), (5, 'cudaGraphLaunch_v10000'), (6, 'upload'), (7, 'cudaLaunchKernel'),
  (8, 'Lazy Function Loading'), (9, 'cudaMalloc_v3020');
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId, returnValue);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
  (1000, 51000, 281476654432356, 1, 3, 0), (60000, 66000, 281476654432356, 2, 7, 0),
  (61000, 65000, 281476654432356, 2, 2, 0), (70000, 175000, 281476654432356, 3, 4, 0),
  (180000, 181000, 281476654432356, 4, 9, 2),
  (500000, 505000, 281478332154056, 2, 2, 0), (510000, 515000, 281478332154056, 3, 5, 0);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, greenContextId, streamId, correlationId, globalPid,
  demangledName, registersPerThread, gridX, gridY, gridZ, blockX, blockY, blockZ, staticSharedMemory, dynamicSharedMemory);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
  (70000, 170000, 0, NULL, 7, 2, 281476654432256, 1, 128, 1000, 1, 1, 256, 1, 1, 0, 0),
  (508000, 528000, 0, NULL, 7, 2, 281478332153856, 1, 32, 1000, 1, 1, 256, 1, 1, 0, 0);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, deviceId, streamId, correlationId, globalPid, bytes, copyKind, srcKind, dstKind);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (10000, 50000, 0, 7, 1, 281476654432256, 400000, 1, 0, 2);
CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, deviceId, streamId, correlationId, globalPid, graphId);
INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (530000, 535000, 0, 7, 3, 281478332153856, 1);
CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION (start, end, streamId, correlationId, globalPid, syncType, eventId);
INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION VALUES (70000, 175000, 7, 3, 281476654432256, 3, 4294967295);
CREATE TABLE CUPTI_ACTIVITY_KIND_OVERHEAD (start, end, globalTid, nameId);
INSERT INTO CUPTI_ACTIVITY_KIND_OVERHEAD VALUES (62000, 63000, 281476654432356, 8);
CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid, domainId);
INSERT INTO NVTX_EVENTS VALUES (500, 55000, 59, NULL, 6, 281476654432356, 0),
  (56000, 176000, 59, 'render', NULL, 281476654432356, 0), (57000, NULL, 34, 'a mark', NULL, 281476654432356, 0);
CREATE TABLE TARGET_INFO_GPU (id, cuDevice, name, smCount, totalMemory, maxWarpsPerSm, maxRegistersPerSm, maxShmemPerSm,
  maxShmemPerBlockOptin, computeMajor, computeMinor);
INSERT INTO TARGET_INFO_GPU VALUES (3, 0, 'Test GPU', 108, 42949672960, 64, 65536, 167936, 166912, 8, 0),
  (0, 3, 'Other GPU', 2, 1073741824, 32, 65536, 65536, 65536, 7, 5);
CREATE TABLE TARGET_INFO_CUDA_STREAM (streamId, processId, contextId, priority, flag);
INSERT INTO TARGET_INFO_CUDA_STREAM VALUES (7, 100, 1, 4294967291, 3);
CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('DeviceEnvironment', 'TOKEN=never-shown');
