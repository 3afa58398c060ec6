"""HCCL: operations among ranks, which are threads or processes of one machine."""
