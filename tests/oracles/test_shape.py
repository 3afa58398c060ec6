import torch
from support.differential import S, T, differential, oracle
from support.movement import via_int64

HUGE = 2**63 - 1


def sliced(x, starts, ends, axes, steps):
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = torch.ops.aten.slice(x, axis, start, end, step)
    return x


def flattened(x, axis):
    return x.reshape(x.shape[:axis].numel(), x.shape[axis:].numel())


def unfold_grad(grad, sizes, dim, size, step):
    return torch.ops.aten.unfold_backward(grad, sizes, dim, size, step)


TRIANGLES = [(T(4, 5), k) for k in (0, 1, -2, 7, -9, 2**40)] + [
    (T(2, 3, 2), 0),
    (T(edges=0), -1),
    (T(0, 3), 0),
]

test = differential(
    oracle("aclnnInplaceCopy", lambda x: x, (T(3, 4),), (T(),), (T(0, 2),), (T(edges=0),)),
    oracle("aclnnInplaceCopy", lambda x: x.expand(2, 3, 4), (T(3, 1),), (T(),)),
    oracle("aclnnInplaceCopy", lambda x: x, (T(50, 60),), outputs=("FLOAT16",), dtypes="FLOAT"),
    oracle(
        "aclnnInplaceCopy", lambda x: x.int(), (T(3, 4),), outputs=("INT32",), dtypes="BF16 BOOL"
    ),
    oracle(
        "aclnnInplaceCopy",
        lambda x: x.nan_to_num(0).clamp(-(2**31), 2**31 - 1).int(),
        (T(4, values=[3e9, -3e9, float("nan"), -1.5]),),
        outputs=("INT32",),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnExpand",
        lambda x, size: x.expand(size),
        (T(3, 1), [2, 3, 4]),
        (T(), []),
        (T(1, 2), [0, 2]),
    ),
    oracle("aclnnFlatten", flattened, (T(2, 3, 4), 1), (T(2, 3, 4), -1), (T(5), 0), (T(), 0)),
    oracle(
        "aclnnRepeat",
        lambda x, repeats: x.repeat(repeats),
        (T(2, 3), [2, 1, 3]),
        (T(), [3]),
        (T(), []),
        (T(2), [0]),
    ),
    oracle(
        "aclnnPermute",
        torch.permute,
        (T(2, 3, 4), [2, 0, -2]),
        (T(0, 2), [1, 0]),
    ),
    oracle("aclnnPermute", torch.permute, (T(), []), soc="A2"),
    oracle("aclnnFlip", via_int64(torch.flip), (T(2, 3, 4), [0, -1]), (T(3), []), (T(), [0])),
    oracle(
        "aclnnRoll",
        via_int64(torch.roll),
        (T(3, 4, 5), [1, -7], [0, -1]),
        (T(3, 4), [1, 2], [1, 1]),
        (T(3, 4), [5], []),
        (T(3, 4), [4], [1]),
        (T(), [2], []),
        skip="INT16",
    ),
    oracle("aclnnRoll", torch.roll, (T(3, 4, 5), [1, -7], [0, -1]), dtypes="INT16", soc="A2"),
    oracle(
        "aclnnChannelShuffle",
        lambda x, groups: x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2),
        (T(2, 6, 3), 2),
        (T(1, 6, 2, 2), 3),
    ),
    oracle("aclnnChannelShuffle", torch.channel_shuffle, (T(2, 6, 3, 2), 3), dtypes="FLOAT INT32"),
    oracle(
        "aclnnCat",
        torch.cat,
        ([T(2, 3), T(2, 1), T(0), T(2, 0)], -1),
        ([T(1, 3), T(2, 3)], 0),
        ([T(4)], 0),
        ([T(0)], 0),
    ),
    oracle("aclnnCat", torch.cat, ([T(2, 3), T(1, 3, dtype="INT8")], 0), dtypes="FLOAT BF16 INT32"),
    oracle(
        "aclnnStack",
        torch.stack,
        ([T(2, 3), T(2, 3), T(2, 3)], -1),
        ([T(2, 3), T(2, 3)], 1),
        ([T(), T()], 0),
        ([T(3)], 0),
    ),
    oracle(
        "aclnnChunkCat",
        torch._chunk_cat,
        ([T(5, 2), T(3), T(2, 2, 2)], 0, 3),
        ([T(4, 3)], 0, 2),
    ),
    oracle(
        "aclnnSlice",
        torch.ops.aten.slice,
        (T(3, 7), 1, 1, 6, 2),
        (T(5, 2), -2, -3, HUGE, 1),
        (T(5), 0, -9, 9, 7),
        (T(5), 0, 4, 2, 1),
    ),
    oracle(
        "aclnnSliceV2",
        sliced,
        (T(4, 3, 7), [1, -6], [9, -1], [0, -1], [1, 2]),
        (T(4), [], [], [], []),
    ),
    oracle(
        "aclnnSplitTensor",
        lambda x, size, dim: list(x.split(size, dim)),
        (T(2, 7), 3, -1),
        (T(4, 2), 4, 0),
        (T(4, 2), 9, 0),
    ),
    oracle(
        "aclnnSplitWithSize",
        lambda x, sizes, dim: list(x.split(sizes, dim)),
        (T(2, 7), [3, 0, 4], -1),
        (T(4, 2), [4], 0),
    ),
    oracle(
        "aclnnUnfoldGrad",
        unfold_grad,
        (T(2, 4, 3), [2, 10], 1, 3, 2),
        (T(2, 3, 5), [7, 3], 0, 5, 2),
        (T(3, 2), [9], 0, 2, 3),
        (T(3, 2, 2, 3), [7, 2, 2], 0, 3, 2),
    ),
    oracle("aclnnTril", via_int64(torch.tril), *TRIANGLES),
    oracle("aclnnTriu", via_int64(torch.triu), *TRIANGLES),
    oracle(
        "aclnnDiag",
        torch.diag,
        (T(3, 4), 1),
        (T(3, 4), -2),
        (T(3, 4), 4),
        (T(3), -1),
        (T(3), 0),
    ),
    oracle("aclnnDiag", torch.diag, (T(0), 2), dtypes="FLOAT BF16"),
    oracle("aclnnDiagFlat", torch.diagflat, (T(2, 2), 1), (T(3), -2), (T(), 0)),
    oracle(  # the value passes through FLOAT
        "aclnnInplaceFillDiagonal",
        lambda x, value, wrap: x.fill_diagonal_(2**24),
        (T(2, 2), 2**24 + 1, False),
        dtypes="INT32",
    ),
    oracle(
        "aclnnInplaceFillDiagonal",
        lambda x, value, wrap: x.fill_diagonal_(value, wrap),
        (T(3, 5), 7, False),
        (T(3, 5), 7, True),
        (T(9, 3), 7, False),
        (T(9, 3), S(5, "INT8"), True),
        (T(4, 1), 7, True),
        (T(3, 3, 3), 7, True),
    ),
)
