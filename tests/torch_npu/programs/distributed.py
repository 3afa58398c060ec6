"""torch.distributed on HCCL gives what gloo gives on the CPU.

Without torchrun it forks a rank for each device, which saves importing torch again.
"""

import copy
import os
import sys
import tempfile

import torch
import torch.distributed as dist
import torch_npu
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.nn.parallel import DistributedDataParallel

store = None
if "RANK" not in os.environ:
    size, path = int(os.environ["ACLNN_EMU_DEVICES"]), tempfile.mktemp()
    rank = next((rank for rank in range(1, size) if os.fork() == 0), 0)
    os.environ |= {"RANK": str(rank), "WORLD_SIZE": str(size), "GLOO_SOCKET_IFNAME": "lo"}
    store = dist.FileStore(path, size)
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
CASES = []


def case(function):
    CASES.append(function)


def numbers(device, *shape, dtype=torch.float32):
    """Small integers, whose sums are exact in any order."""
    generator = torch.Generator().manual_seed(RANK)
    return torch.randint(-3, 4, shape, generator=generator).to(dtype).to(device)


@case
def all_reduce(device, group):
    results = []
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.int64):
        for op in (dist.ReduceOp.SUM, dist.ReduceOp.MAX, dist.ReduceOp.MIN):
            results.append(numbers(device, 5, 3, dtype=dtype))
            dist.all_reduce(results[-1], op, group)
    results.append(numbers(device, 100_000))
    dist.all_reduce(results[-1], dist.ReduceOp.PRODUCT, group, async_op=True).wait()
    return results


@case
def reduce(device, group):
    x = numbers(device, 7)
    dist.reduce(x, 1, group=group)
    return x if RANK == 1 else None


@case
def broadcast(device, group):
    x = numbers(device, 7)
    dist.broadcast(x, 1, group)
    return x


@case
def all_gather(device, group):
    parts, whole = [numbers(device, 3) for _ in range(SIZE)], numbers(device, 3 * SIZE)
    dist.all_gather(parts, numbers(device, 3), group)
    dist.all_gather_into_tensor(whole, numbers(device, 3), group)
    return parts, whole


@case
def reduce_scatter(device, group):
    first, second = numbers(device, 3), numbers(device, 3)
    dist.reduce_scatter_tensor(first, numbers(device, 3 * SIZE), group=group)
    dist.reduce_scatter(second, list(numbers(device, SIZE, 3)), group=group)
    return first, second


@case
def scatter_and_gather(device, group):
    x = numbers(device, 3)
    dist.scatter(x, list(numbers(device, SIZE, 3)) if RANK == 0 else None, 0, group)
    parts = [numbers(device, 3) for _ in range(SIZE)] if RANK == 1 else None
    dist.gather(x, parts, 1, group)
    return x, parts


@case
def all_to_all(device, group):
    even, uneven = numbers(device, 2 * SIZE), numbers(device, (RANK + 1) * SIZE)
    dist.all_to_all_single(even, numbers(device, 2 * SIZE), group=group)
    sent = list(range(1, SIZE + 1))
    dist.all_to_all_single(uneven, numbers(device, sum(sent)), [RANK + 1] * SIZE, sent, group)
    return even, uneven


@case
def send_and_receive(device, group):
    x, y = numbers(device, 5), numbers(device, 5)
    (dist.recv if RANK % 2 else dist.send)(x, RANK ^ 1, group)
    ring = [dist.P2POp(dist.isend, numbers(device, 5), NEXT, group)]
    for work in dist.batch_isend_irecv([*ring, dist.P2POp(dist.irecv, y, PREVIOUS, group)]):
        work.wait()
    return x, y


@case
def objects_and_barrier(device, group):
    gathered = [None] * SIZE
    dist.all_gather_object(gathered, list(range(3 * RANK + 1)), group)
    dist.barrier(group)
    return gathered


@case
def subgroup(device, group):
    ends, x = dist.new_group([0, SIZE - 1], backend=dist.get_backend(group)), numbers(device, 4)
    if RANK in (0, SIZE - 1):
        dist.all_reduce(x, group=ends)
    return x


def communicator(device, group):
    return group._get_backend(device).get_hccl_comm_name(RANK)


@case
def product_and_reduce_scatter(device, group):
    x, weight = (numbers(device, *shape, dtype=torch.half) for shape in ((SIZE, 256), (256, 8)))
    if device.type == "npu":
        return torch_npu.npu_mm_reduce_scatter_base(x, weight, communicator(device, group), SIZE)
    part = torch.empty(1, 8, dtype=torch.half)
    dist.reduce_scatter_tensor(part, x @ weight, group=group)
    return part


def through_experts(device, group, version):
    """Each rank has two experts, and expert n multiplies by n + 1."""
    x, weights = numbers(device, 4, 7168, dtype=torch.half), numbers(device, 4, 2)
    experts = ((torch.arange(8).view(4, 2) * 3 + RANK) % (2 * SIZE)).int().to(device)
    if device.type == "cpu":
        return (x * (weights * (experts + 1)).sum(1, keepdim=True)).half()
    world = communicator(device, group), SIZE, RANK, 2 * SIZE
    dispatch = getattr(torch_npu, f"npu_moe_distribute_dispatch{version}")
    combine = getattr(torch_npu, f"npu_moe_distribute_combine{version}")
    rows, _, places, counts, sent, *_ = dispatch(x, experts, *world)
    first, second = counts.tolist()
    rows[:first] *= 2 * RANK + 1
    rows[first : first + second] *= 2 * RANK + 2
    return combine(rows, experts, places, sent, weights, *world)


@case
def dispatch_and_combine(device, group):
    # Before the 950, the first version needs at least 8 ranks.
    versions = ("", "_v2") if "950" in torch.npu.get_device_name() else ("_v2",)
    return [through_experts(device, group, version) for version in versions]


torch.manual_seed(0)
MODEL = nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 3))


def trained(model, device):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(3):
        optimizer.zero_grad()
        model(numbers(device, 4, 6)).square().mean().backward()
        optimizer.step()
    return model(numbers(device, 4, 6)).detach()


@case
def data_parallel(device, group):
    model = DistributedDataParallel(copy.deepcopy(MODEL).to(device), process_group=group)
    return trained(model, device)


@case
def sharded(device, group):
    model = copy.deepcopy(MODEL).to(device)
    return trained(FullyShardedDataParallel(model, group, device_id=device), device)


@case
def sharded_by_parameter(device, group):
    mesh = DeviceMesh.from_group(group, device.type)
    return trained(fully_shard(copy.deepcopy(MODEL).to(device), mesh=mesh), device)


torch.npu.set_device(RANK)
dist.init_process_group("hccl", store=store, rank=RANK, world_size=SIZE)
gloo = dist.new_group(backend="gloo")
for function in CASES:
    ours = function(torch.device("npu", RANK), dist.group.WORLD)
    theirs = function(torch.device("cpu"), gloo)
    torch.testing.assert_close(ours, theirs, check_device=False, msg=function.__name__)
    if RANK == 0:
        print(function.__name__, flush=True)
dist.destroy_process_group()
if store and RANK == 0:
    sys.exit(any(os.wait()[1] for _ in range(1, SIZE)))
