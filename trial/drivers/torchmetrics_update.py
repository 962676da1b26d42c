"""Scores random predictions with a collection of torchmetrics."""

import torch
from torchmetrics import MetricCollection, classification

torch.manual_seed(0)
kinds = [
    classification.MulticlassAccuracy,
    classification.MulticlassAUROC,
    classification.MulticlassCalibrationError,
]
metrics = MetricCollection([kind(num_classes=20) for kind in kinds]).cuda()
for _ in range(100):
    metrics.update(torch.randn(4096, 20, device="cuda"), torch.randint(20, (4096,), device="cuda"))
print([f"{score.item():.3f}" for score in metrics.compute().values()])
