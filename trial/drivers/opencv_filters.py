"""Runs an ordinary OpenCV pipeline through its transparent OpenCL path, and prints checksums."""

import zlib

import cv2
import numpy as np

if not cv2.ocl.useOpenCL():
    raise SystemExit("OpenCV found no OpenCL device")
frames = np.random.default_rng(1).integers(0, 256, (20, 480, 640, 3), dtype=np.uint8)
for frame in frames:
    grey = cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY)
    smooth = cv2.GaussianBlur(cv2.resize(grey, (320, 240)), (5, 5), 0)
    _, mask = cv2.threshold(cv2.equalizeHist(smooth), 128, 255, cv2.THRESH_BINARY)
    print(cv2.countNonZero(mask), zlib.crc32(cv2.dilate(mask, None).get().tobytes()))
