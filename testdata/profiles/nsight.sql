-- A made-up export of Nsight Systems, with only the columns that trace-lint reads.
-- Two processes, 1 and 2, use the same correlation ids. A global id is process * 2^24 + thread.
PRAGMA page_size = 512;

CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES
  (1, 'cudaMemcpyAsync_v3020'), (2, 'cudaLaunchKernel_v7000'), (3, 'cudaEventRecord_v3020'),
  (4, 'cudaStreamWaitEvent_v3020'), (5, 'cudaStreamSynchronize_ptsz_v7000'), (6, 'cudaMalloc_v3020'),
  (7, 'cudaGraphLaunch_v10000'), (8, 'cuLaunchKernel'), (9, 'scale(float *)'), (10, 'scale'),
  (11, 'load 3'), (12, '/usr/lib/libcudart.so.13'), (13, 'grow'), (14, '/opt/app'),
  (15, 'cudaPointerGetAttributes_v4000');

CREATE TABLE META_DATA_CAPTURE (name TEXT, value TEXT);
INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:COMMAND', 'app'), ('PROCESS_0:ARGUMENT_0', 'secret');

CREATE TABLE TARGET_INFO_GPU (id, name, isDiscrete, smCount, threadsPerWarp);
INSERT INTO TARGET_INFO_GPU VALUES (0, 'First GPU', 1, 100, 32), (1, 'Second GPU', 1, 100, 32);

CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId, cudaId, pid);
INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (0, 0, 1), (1, 0, 2);

CREATE TABLE TARGET_INFO_CUDA_STREAM (streamId, processId, flag);
INSERT INTO TARGET_INFO_CUDA_STREAM VALUES (7, 1, 3), (13, 1, 2), (7, 2, 3);

CREATE TABLE CUDA_CALLCHAINS (id, symbol, module, stackDepth);
INSERT INTO CUDA_CALLCHAINS VALUES (0, 6, 12, 0), (0, 13, 14, 1);

CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (
  start, end, globalTid, correlationId, nameId, returnValue, callchainId
);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
  (10000, 15000, 16777217, 1, 1, 0, NULL),
  (16000, 17000, 16777217, 2, 3, 0, NULL),
  (18000, 19000, 16777217, 3, 4, 0, NULL),
  (20000, 25000, 16777217, 4, 2, 0, NULL),
  (21000, 24000, 16777217, 4, 8, 0, NULL),
  (30000, 305000, 16777217, 5, 5, 0, NULL),
  (310000, 320000, 16777217, 6, 6, 2, 0),
  (35000, 36000, 33554434, 0, 15, 1, NULL),
  (40000, 45000, 33554434, 1, 2, 0, NULL),
  (50000, 55000, 33554434, 2, 7, 0, NULL);

CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (
  start, end, deviceId, contextId, streamId, correlationId, globalPid, demangledName, shortName,
  gridX, gridY, gridZ, blockX, blockY, blockZ
);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
  (200000, 300000, 0, 1, 7, 4, 16777216, 9, 10, 400, 1, 1, 256, 1, 1),
  (50000, 70000, 0, 1, 7, 1, 33554432, 9, 10, 400, 1, 1, 256, 1, 1);

CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (
  start, end, deviceId, contextId, streamId, correlationId, globalPid, bytes, copyKind, srcKind, dstKind
);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (20000, 190000, 0, 1, 13, 1, 16777216, 8388608, 1, 1, 2);

CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (
  start, end, deviceId, contextId, streamId, correlationId, globalPid
);
INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (71000, 74000, 0, 1, 7, 2, 33554432);

CREATE TABLE CUPTI_ACTIVITY_KIND_CUDA_EVENT (
  deviceId, contextId, streamId, correlationId, globalPid, eventId
);
INSERT INTO CUPTI_ACTIVITY_KIND_CUDA_EVENT VALUES (0, 1, 13, 2, 16777216, 1);

CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION (
  start, end, deviceId, contextId, streamId, correlationId, globalPid, eventId
);
INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION VALUES
  (18000, 19000, 0, 1, 7, 3, 16777216, 1), (30000, 305000, 0, 1, 7, 5, 16777216, 4294967295);

CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid);
INSERT INTO NVTX_EVENTS VALUES
  (9000, 15500, 59, NULL, 11, 16777217),
  (19500, 26000, 59, 'aten::mul, seq = 4, op_id = 17', NULL, 16777217),
  (27000, NULL, 34, 'a mark', NULL, 16777217);
