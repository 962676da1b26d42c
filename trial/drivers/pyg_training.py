"""Trains PyTorch Geometric's GCN on a random graph."""

import torch
from torch_geometric.nn import GCN

torch.manual_seed(0)
nodes = 20000
features, labels = torch.rand(nodes, 128).cuda(), torch.randint(7, (nodes,)).cuda()
edges = torch.randint(nodes, (2, 200000)).cuda()
model = GCN(128, 128, num_layers=3, out_channels=7).cuda()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(60):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(features, edges), labels)
    loss.backward()
    optimizer.step()
print(f"{loss.item():.2f}")
