"""Detects objects in random images with torchvision's SSDlite, which has random weights."""

import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

torch.manual_seed(0)
model = ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None).cuda().eval()
boxes = 0
with torch.inference_mode():
    for _ in range(12):
        boxes += len(model([torch.rand(3, 480, 640).cuda()])[0]["boxes"])
print(boxes)
