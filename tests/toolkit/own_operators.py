"""The --ops file of test_custom_bodies.py. A comment `@name` marks a line that a finding names."""

import numpy as np

from aclnn_emu.custom import Floats, InOut, Input, Ints, Output, OutputList, Scalar, Value, op


@op("aclnnShaped", Ints("shape"), Output("out"))  # @shaped
def shaped(shape):
    return np.arange(np.prod(shape)).reshape(shape)


def fails(stage, here):
    if stage == here:
        raise KeyError(here)  # @fails


@op(
    "aclnnFails",
    Value("stage", "char *"),
    Output("out", shape=lambda a: fails(a.stage, "shape") or [1]),
    check=lambda a: fails(a.stage, "check"),
    workspace=lambda a: fails(a.stage, "workspace") or 0,
)
def failing(stage):
    fails(stage, "body")
    return ()[5]  # @index


@op("aclnnTwo", Value("count"), Output("first"), Output("second"))  # @two
def two(count):
    return (1,) * count


@op("aclnnStore", InOut("cache"), Value("at"), Input("row"), workspace=0)
def store(cache, at, row):
    cache[at] = row
    return cache


@op("aclnnStoreColumn", InOut("cache"), Value("at"), Scalar("value"))
def store_column(cache, at, value):
    cache[:, at] = value


@op("aclnnStoreAndSum", InOut("cache"), Value("at"), Input("row"), Output("total"))
def store_and_sum(cache, at, row):
    cache[at][:] = row
    return cache, cache[: at + 1].sum(0)


@op("aclnnSumRows", Input("cache"), Value("count"), Output("total"))
def sum_rows(cache, count):
    return cache[:count].sum(0)


@op("aclnnAsAnArray", InOut("x"))
def as_an_array(x):
    x[0] = np.concatenate([x, x]).sum() + len(x) + sum(x) + x.max()
    x *= 2
    np.add(x, 1, out=x, where=x > 4)
    x[x < 5] = 0
    return x


@op(
    "aclnnScaled",
    Input("x"),
    Floats("factors"),
    Value("dtype", "aclDataType"),
    OutputList("outs", shape="x"),
    workspace=lambda a: 1000 * len(a.factors) * (a.dtype == a.outs[0].dtype),
)
def scaled(x, factors, dtype):
    return [x * each + len(dtype) for each in factors]
