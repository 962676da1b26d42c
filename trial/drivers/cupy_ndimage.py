"""Smooths, labels and measures random images with CuPy's `ndimage`."""

import cupy
import numpy
from cupyx.scipy import ndimage

random, blobs = numpy.random.default_rng(0), 0
for image in random.random((30, 1024, 1024), dtype=numpy.float32):
    smooth = ndimage.gaussian_filter(cupy.asarray(image), 4)
    blobs += ndimage.label(ndimage.binary_opening(smooth > 0.52))[1]
print(blobs)
