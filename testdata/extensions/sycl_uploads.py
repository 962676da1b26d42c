"""A SYCL program that uploads the same 16 MiB of weights before each of 50 launches."""

import ctypes

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

SOURCE = """
kernel void scale(global const float *weights, global float *out, float factor) {
  out[get_global_id(0)] = factor * weights[get_global_id(0)];
}
"""

queue = dpctl.SyclQueue("opencl:cpu")
kernel = dpctl.program.create_program_from_source(queue, SOURCE).get_sycl_kernel("scale")
host = np.arange(4 << 20, dtype=np.float32)
weights = dpctl.memory.MemoryUSMDevice(host.nbytes, queue=queue)
out = dpctl.memory.MemoryUSMDevice(host.nbytes, queue=queue)
for step in range(50):
    weights.copy_from_host(host.view(np.uint8))
    queue.submit(kernel, [weights, out, ctypes.c_float(step)], [host.size])
print(out.copy_to_host().view(np.float32)[1])
