"""Correct uses of torch_npu. Each function asserts its own results, against the CPU's."""

import os
import subprocess

import torch
import torch_npu
from torch import nn
from torch.testing import assert_close

N = 4096


def properties():
    assert set(str(torch.npu.get_device_properties(0).uuid)) > {"0", "-"}
    assert torch.npu.utilization() == 0


def no_invented_workspace():
    x = torch.ones(N, device="npu")
    before = torch.npu.memory_stats()["allocation.all.allocated"]
    torch.add(x, x, out=x)
    assert torch.npu.memory_stats()["allocation.all.allocated"] == before


def network():
    torch.manual_seed(0)
    features = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.GELU()
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(64, 3))


def training():
    on_cpu, on_npu = network(), network().npu()
    images, labels = torch.randn(4, 2, 6, 6), torch.arange(4) % 3
    torch.npu.conv.allow_hf32 = False
    for model, device in ((on_cpu, "cpu"), (on_npu, "npu")):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
            optimizer.step()
    assert_close(on_npu.state_dict(), on_cpu.state_dict(), check_device=False, atol=1e-4, rtol=0)


def pinned_copies():
    staging = torch.empty(1000).pin_memory()
    for value in (1.0, 2.0):
        staging.fill_(value)
        back = (staging.to("npu", non_blocking=True) * 2).to("cpu", non_blocking=True)
        torch.npu.current_stream().synchronize()
        assert back.tolist() == [2 * value] * 1000


def two_streams():
    main, side = torch.npu.current_stream(), torch.npu.Stream()
    source = torch.ones(N, device="npu")
    side.wait_stream(main)
    with torch.npu.stream(side):
        doubled = source * 2
    source.record_stream(side)
    del source
    other = torch.zeros(N, device="npu")
    main.wait_stream(side)
    assert (doubled + other).sum().item() == 2 * N


def reused_chunks():
    for value in range(20):
        assert torch.empty(N, device="npu").fill_(value).sum().item() == value * N


def captured_graph():
    source, graph = torch.ones(8, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result = (source + 1) * 3
    for value in (1, 2):
        source.fill_(value)
        graph.replay()
        assert result.tolist() == [(value + 1) * 3] * 8


def out_of_memory():
    try:
        torch.empty(1 << 40, device="npu")
    except torch.OutOfMemoryError:
        return
    raise AssertionError("4 TiB fit")


def tiled_weights():
    x, weight, bias = (torch.randint(-2, 3, each).half() for each in ((5, 40), (24, 40), (24,)))
    torch.npu.config.allow_internal_format = "950" not in torch.npu.get_device_name()
    tiled = torch_npu.npu_format_cast(weight.npu(), torch_npu.Format.FRACTAL_NZ)
    assert torch_npu.get_npu_format(tiled) == torch_npu.Format.FRACTAL_NZ
    assert_close(tiled.cpu(), weight)
    assert_close((x.npu() @ tiled.t()).cpu(), x @ weight.t())
    assert_close(nn.functional.linear(x.npu(), tiled, bias.npu()).cpu(), x @ weight.t() + bias)
    torch.npu.config.allow_internal_format = False


def children():
    assert "LD_PRELOAD" not in os.environ
    assert b"LD_PRELOAD" not in subprocess.check_output(["env"])


for use in (
    properties,
    no_invented_workspace,
    training,
    pinned_copies,
    two_streams,
    reused_chunks,
    captured_graph,
    out_of_memory,
    tiled_weights,
    children,
):
    use()
print("done")
