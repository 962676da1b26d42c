"""Trains one of timm's models on random images, with its optimizer and its moving average."""

import timm
import timm.optim
import timm.utils
import torch

torch.manual_seed(0)
model = timm.create_model("resnet18", num_classes=10).cuda()
average = timm.utils.ModelEmaV2(model)
optimizer = timm.optim.create_optimizer_v2(model, "lamb", lr=1e-4)
images = torch.utils.data.TensorDataset(torch.rand(1280, 3, 96, 96), torch.arange(1280) % 10)
for batch, labels in torch.utils.data.DataLoader(images, batch_size=64, num_workers=2):
    loss = torch.nn.functional.cross_entropy(model(batch.cuda()), labels.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    average.update(model)
print(f"{loss.item():.1f}")
