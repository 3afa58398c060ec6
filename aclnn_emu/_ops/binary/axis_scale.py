"""Caffe's Scale layer: a factor and a bias that span some consecutive axes."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op


def _aligned(
    x: TensorInfo, scale: TensorInfo, axis: int, numAxes: int, scaleFromBlob: bool
) -> Shape:
    """The shape in which scale broadcasts against x."""
    room = x.rank - axis
    count = scale.rank if not scaleFromBlob else room if numAxes == -1 else numAxes
    if numAxes < -1 or count > room:
        given = f"numAxes is {numAxes} and scale is {scale}"
        raise invalid(f"{given}, but x {x} has {room} dimensions from axis {axis} on")
    if scale.size == 1 and count <= (0 if scaleFromBlob else 1):
        return ()
    kit.require_shape(scale, x.shape[axis : axis + count])
    return scale.shape + (1,) * (room - count)


@op(
    "aclnnScale",
    "aclnn_scale.h",
    Input("x", kit.FLOATS, ranks=range(1, 9)),
    Input("scale"),
    Input("bias", optional=True),
    kit.Axis("axis", of="x"),
    kit.Value("numAxes"),
    kit.Bool("scaleFromBlob"),
    Output("y", shape="x"),
    checks=[
        kit.only_on(kit.SINCE_A2_AND_310P),
        kit.same_dtype("x", "scale", "bias", "y"),
        kit.same_shape("scale", "bias"),
        kit.provide("aligned", _aligned),
    ],
    may_alias="x",
    products=kit.SINCE_A2_AND_310P,
)
def scale_along_axes(x: Array, scale: Array, bias: Array | None, aligned: Shape) -> Array:
    """x * scale + bias, where those two span the dimensions from axis on."""
    scaled: Array = x * scale.reshape(aligned)
    return scaled if bias is None else scaled + bias.reshape(aligned)
