"""A mistake that a card forgives on most days: aclnn-emu run samples/pytorch/early_read.py"""

import torch

scores = torch.arange(5.0).npu() * 2
on_host = scores.to("cpu", non_blocking=True)
print(on_host.tolist())  # needs torch.npu.synchronize() first
