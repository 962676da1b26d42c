"""Follows moving texture through OpenCV's transparent OpenCL path, and prints what it finds."""

import cv2
import numpy as np

if not cv2.ocl.useOpenCL():
    raise SystemExit("OpenCV found no OpenCL device")
noise = np.random.default_rng(1).integers(0, 256, (60, 80), dtype=np.uint8)
texture = cv2.resize(noise, (640, 480), interpolation=cv2.INTER_CUBIC)
previous = cv2.UMat(texture)
for shift in range(1, 13):
    frame = cv2.UMat(np.roll(texture, shift, axis=1))
    flow = cv2.calcOpticalFlowFarneback(previous, frame, None, 0.5, 3, 15, 3, 5, 1.2, 0)
    print(round(cv2.mean(flow)[0], 2), cv2.countNonZero(cv2.Canny(frame, 50, 150)))
    previous = frame
