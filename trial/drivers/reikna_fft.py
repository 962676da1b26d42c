"""Filters random signals with Reikna's FFT."""

import numpy
from reikna import cluda
from reikna.fft import FFT

thread = cluda.ocl_api().Thread.create()
signals = numpy.random.default_rng(0).random((20, 64, 1024)).astype(numpy.complex64)
fft, total = FFT(signals[0], axes=(1,)).compile(thread), 0
for signal in signals:
    data = thread.to_device(signal)
    fft(data, data)
    fft(data, data, inverse=True)
    total += data.get().real.mean()
print(f"{total:.3f}")
