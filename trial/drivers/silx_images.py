"""Runs silx's median filter and statistics on random images."""

import numpy
from silx.opencl.medfilt import MedianFilter2D
from silx.opencl.statistics import Statistics

images = numpy.random.default_rng(0).random((20, 128, 128), dtype=numpy.float32)
median, statistics = MedianFilter2D(images[0].shape), Statistics(template=images[0])
print(f"{sum(statistics(median.medfilt2d(image)).std for image in images):.3f}")
