"""The runtime's C functions, by topic. Importing this package registers them all."""

from aclnn_emu._capi.functions import (  # noqa: F401
    batches,
    callbacks,
    copies,
    descriptors,
    devices,
    events,
    graphs,
    lifecycle,
    matmul_weights,
    memory,
    models,
    properties,
    streams,
    testing,
    utilities,
    versions,
    virtual_memory,
)
