"""Fits Lightning's own demonstration model."""

import lightning
import torch
from lightning.pytorch.demos.boring_classes import BoringModel, RandomDataset

torch.manual_seed(0)
model = BoringModel()
trainer = lightning.Trainer(
    accelerator="gpu",
    devices=1,
    max_epochs=1,
    gradient_clip_val=1.0,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(model, torch.utils.data.DataLoader(RandomDataset(32, 12800), batch_size=64))
print(f"{model.layer.weight.sum().item():.3f}")
