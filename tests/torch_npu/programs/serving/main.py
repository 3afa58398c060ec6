"""The `torch_npu.npu_*` functions that vllm-ascend calls give the values of CPU compositions."""

import sys
from importlib import import_module

import torch
from compare import CASES, through_the_card

for family in ("attention", "caches", "norms", "products"):
    import_module(family)
torch.npu.config.allow_internal_format = True
for product, check in CASES:
    if product == sys.argv[1]:
        torch.manual_seed(0)
        check(through_the_card(f"npu_{check.__name__}"))
        print(check.__name__, flush=True)
