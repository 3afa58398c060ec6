"""Fits a small network on the NPU: aclnn-emu run samples/pytorch/train.py"""

import torch

torch.manual_seed(0)
inputs = torch.randn(64, 8)
targets = inputs.sum(dim=1, keepdim=True).npu()
inputs = inputs.npu()
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Linear(16, 1)).npu()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
for step in range(31):
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        print(f"step {step}: loss {loss.item():.2f}")
