"""A user's test suite."""

import torch


def test_race():
    source = torch.ones(4096, device="npu")
    with torch.npu.stream(torch.npu.Stream()):
        source * 2
    torch.npu.synchronize()


def test_sum():
    assert torch.ones(4096, device="npu").sum().item() == 4096
