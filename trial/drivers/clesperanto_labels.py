"""Counts blobs in random images with pyclesperanto."""

import numpy
import pyclesperanto

blobs = 0
for image in numpy.random.default_rng(0).random((12, 256, 256), dtype=numpy.float32):
    smooth = pyclesperanto.gaussian_blur(image, sigma_x=3, sigma_y=3)
    labels = pyclesperanto.connected_component_labeling(pyclesperanto.threshold_otsu(smooth))
    blobs += int(pyclesperanto.maximum_of_all_pixels(labels))
print(blobs)
