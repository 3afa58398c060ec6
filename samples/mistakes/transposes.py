"""The operators of operator.failed.c."""

from aclnn_emu.custom import Input, Output, op

PARAMETERS = Input("x", ranks=[2]), Output("out", shape=lambda a: a.x.shape[::-1])


@op("aclnnForgetfulTranspose", *PARAMETERS)
def forgetful_transpose(x):
    return x


@op("aclnnCarefulTranspose", *PARAMETERS)
def careful_transpose(x):
    return x.T
