# Host-only projects include this file. Ascend C kernels cannot be built here.
