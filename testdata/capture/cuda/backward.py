"""Calls the driver from a thread that is named as PyTorch names those of its backward pass."""

import ctypes
import threading

PR_SET_NAME = 15
driver = ctypes.CDLL("libcuda.so.1")
context, kernel, data = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxSetCurrent(context)
driver.cuModuleGetFunction(ctypes.byref(kernel), None, b"empty")
driver.cuMemAlloc_v2(ctypes.byref(data), 8)


def work(name, size):
    ctypes.CDLL(None).prctl(PR_SET_NAME, name)
    driver.cuCtxSetCurrent(context)
    driver.cuMemsetD8_v2(data, 0, size)


def backward():
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(data))
    driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
    for arguments in [(b"pt_data_pin", 2), (b"pt_autograd_0", 1)]:
        thread = threading.Thread(target=work, args=arguments)
        thread.start()
        thread.join()


backward()
