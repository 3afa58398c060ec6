"""HCCL's collectives, sends and receives. A count of 0 succeeds before any other check."""

from collections.abc import Sequence
from itertools import accumulate

from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import HCCL, Traits
from aclnn_emu._capi.arguments import get, require, require_value
from aclnn_emu._capi.registry import Declaration
from aclnn_emu._collectives.links import NOTHING
from aclnn_emu._collectives.meetings import Role
from aclnn_emu._collectives.requests import Request, bad
from aclnn_emu._collectives.support import NAMES, not_supported
from aclnn_emu._collectives.trades import slices
from aclnn_emu._runtime.blocks import READ, WRITE
from aclnn_emu._runtime.calls import Call

_operation = Declaration(Traits(HCCL, HCCL.typical_failure, is_collective=True))
_ITEM, _ITEM_BYTES = "i4xQQiI", 32  # HcclSendRecvItem
_SEND, _RECEIVE = 0, 1


def _request(call: Call, comm: int, stream: int, **pointers: int) -> Request:
    require(Status.HCCL_E_PTR, comm=comm, stream=stream, **pointers)
    return Request(call, comm, stream)


def _by_rank(call: Call, request: Request, name: str, address: int) -> Sequence[int]:
    return get(call, name, address, f"{request.size}Q")


def _amounts(counts: Sequence[int], dtype: DType) -> list[str]:
    return [f"{count} of {NAMES[dtype]}" if count else "nothing" for count in counts]


def _require_apart(send: int, receive: int) -> None:
    if send and send == receive:
        raise bad("sendBuf and recvBuf are the same; this operation cannot work in place")


@_operation
def HcclAllReduce(
    call: Call, send: int, receive: int, count: int, code: int, op: int, comm: int, stream: int
) -> None:
    if count:
        request = _request(call, comm, stream, sendBuf=send, recvBuf=receive)
        request.count("count", count)
        dtype = request.reduces(code, op)
        source = request.buffer("sendBuf", send, READ, dtype, count)
        target = request.buffer("recvBuf", receive, WRITE, dtype, count)
        request.all_reduce(source, target, is_in_place=send == receive)


@_operation
def HcclReduce(
    call: Call,
    send: int,
    receive: int,
    count: int,
    code: int,
    op: int,
    root: int,
    comm: int,
    stream: int,
) -> None:
    if count:
        request = _request(call, comm, stream, sendBuf=send, recvBuf=receive)
        request.count("count", count)
        dtype, is_root = request.reduces(code, op), request.root(root)
        source = request.buffer("sendBuf", send, READ, dtype, count)
        target = request.buffer("recvBuf", receive, WRITE, dtype, count * is_root)
        request.reduce(request.only(root, source), target)


@_operation
def HcclReduceScatter(
    call: Call, send: int, receive: int, count: int, code: int, op: int, comm: int, stream: int
) -> None:
    if count:
        request = _request(call, comm, stream, sendBuf=send, recvBuf=receive)
        request.count("recvCount", count)
        dtype = request.reduces(code, op)
        source = request.buffer("sendBuf", send, READ, dtype, count * request.size)
        target = request.buffer("recvBuf", receive, WRITE, dtype, count)
        request.reduce(slices(source, request.size), target)


@_operation
def HcclReduceScatterV(
    call: Call,
    send: int,
    counts_at: int,
    starts_at: int,
    receive: int,
    count: int,
    code: int,
    op: int,
    comm: int,
    stream: int,
) -> None:
    pointers = {"recvBuf": receive} if count else {}
    request = _request(call, comm, stream, sendCounts=counts_at, sendDispls=starts_at, **pointers)
    if any(counts := _by_rank(call, request, "sendCounts", counts_at)):
        request.limit("a count", count, *counts)
        dtype, starts = request.reduces(code, op), _by_rank(call, request, "sendDispls", starts_at)
        request.reduce(
            request.pieces("sendBuf", send, READ, dtype, counts, starts),
            request.buffer("recvBuf", receive, WRITE, dtype, count),
            sends=_amounts(counts, dtype),
            expects=_amounts([count] * request.size, dtype),
        )


@_operation
def HcclBroadcast(
    call: Call, address: int, count: int, code: int, root: int, comm: int, stream: int
) -> None:
    if count:
        request = _request(call, comm, stream, buf=address)
        is_root = request.root(root)
        request.count("count", count)
        data = request.buffer(
            "buf", address, READ if is_root else WRITE, request.moves(code), count
        )
        outgoing = [data if is_root and rank != root else NOTHING for rank in range(request.size)]
        request.move(outgoing, request.only(root, NOTHING if is_root else data))


@_operation
def HcclScatter(
    call: Call, send: int, receive: int, count: int, code: int, root: int, comm: int, stream: int
) -> None:
    if count:
        request = _request(call, comm, stream, recvBuf=receive)
        if is_root := request.root(root):
            require(Status.HCCL_E_PTR, sendBuf=send)
        request.count("recvCount", count)
        dtype = request.moves(code)
        source = request.buffer("sendBuf", send, READ, dtype, count * request.size * is_root)
        target = request.buffer("recvBuf", receive, WRITE, dtype, count)
        request.move(slices(source, request.size), request.only(root, target))


@_operation
def HcclAllGather(
    call: Call, send: int, receive: int, count: int, code: int, comm: int, stream: int
) -> None:
    if count:
        request = _request(call, comm, stream, sendBuf=send, recvBuf=receive)
        request.count("sendCount", count)
        dtype = request.moves(code)
        source = request.buffer("sendBuf", send, READ, dtype, count)
        target = request.buffer("recvBuf", receive, WRITE, dtype, count * request.size)
        request.move([source] * request.size, slices(target, request.size))


@_operation
def HcclAllGatherV(
    call: Call,
    send: int,
    count: int,
    receive: int,
    counts_at: int,
    starts_at: int,
    code: int,
    comm: int,
    stream: int,
) -> None:
    pointers = {"sendBuf": send} if count else {}
    request = _request(call, comm, stream, recvCounts=counts_at, recvDispls=starts_at, **pointers)
    if any(counts := _by_rank(call, request, "recvCounts", counts_at)):
        request.limit("a count", count, *counts)
        dtype, starts = request.moves(code), _by_rank(call, request, "recvDispls", starts_at)
        request.move(
            [request.buffer("sendBuf", send, READ, dtype, count)] * request.size,
            request.pieces("recvBuf", receive, WRITE, dtype, counts, starts),
            sends=_amounts([count] * request.size, dtype),
            expects=_amounts(counts, dtype),
        )


@_operation
def HcclAlltoAll(
    call: Call,
    send: int,
    count: int,
    code: int,
    receive: int,
    receive_count: int,
    receive_code: int,
    comm: int,
    stream: int,
) -> None:
    if count or receive_count:
        request = _request(call, comm, stream, sendBuf=send, recvBuf=receive)
        if count != receive_count:
            raise bad(f"sendCount is {count} and recvCount is {receive_count}; they must be equal")
        if code != receive_code:
            raise bad(f"sendType is {code} and recvType is {receive_code}; they must be equal")
        _require_apart(send, receive)
        request.count("sendCount", count)
        dtype = request.moves(code, "sendType")
        source = request.buffer("sendBuf", send, READ, dtype, count * request.size)
        target = request.buffer("recvBuf", receive, WRITE, dtype, count * request.size)
        request.move(slices(source, request.size), slices(target, request.size))


# A buffer's address, its dtype's code, and its counts and starts by rank.
_Side = tuple[int, int, Sequence[int], Sequence[int]]


def _all_to_all(request: Request, sent: _Side, received: _Side) -> None:
    (send, send_code, *sending), (receive, receive_code, *receiving) = sent, received
    _require_apart(send, receive)
    request.limit("a count", *sending[0], *receiving[0])
    dtypes = request.dtype("sendType", send_code), request.dtype("recvType", receive_code)
    request.move(
        request.pieces("sendBuf", send, READ, dtypes[0], *sending),
        request.pieces("recvBuf", receive, WRITE, dtypes[1], *receiving),
        sends=_amounts(sending[0], dtypes[0]),
        expects=_amounts(receiving[0], dtypes[1]),
    )


@_operation
def HcclAlltoAllV(
    call: Call,
    send: int,
    send_counts: int,
    send_starts: int,
    send_code: int,
    receive: int,
    receive_counts: int,
    receive_starts: int,
    receive_code: int,
    comm: int,
    stream: int,
) -> None:
    arrays = {"sendCounts": send_counts, "sdispls": send_starts}
    arrays |= {"recvCounts": receive_counts, "rdispls": receive_starts}
    request = _request(call, comm, stream, **arrays)
    a, b, c, d = (_by_rank(call, request, *each) for each in arrays.items())
    _all_to_all(request, (send, send_code, a, b), (receive, receive_code, c, d))


@_operation
def HcclAlltoAllVC(
    call: Call,
    send: int,
    matrix_at: int,
    send_code: int,
    receive: int,
    receive_code: int,
    comm: int,
    stream: int,
) -> None:
    request = _request(call, comm, stream, sendCountMatrix=matrix_at)
    rank, size = request.rank, request.size
    matrix = get(call, "sendCountMatrix", matrix_at, f"{size * size}Q")
    request.limit("a count", *matrix)
    row, column = matrix[rank * size : (rank + 1) * size], matrix[rank::size]
    _all_to_all(
        request,
        (send, send_code, row, [0, *accumulate(row[:-1])]),
        (receive, receive_code, column, [0, *accumulate(column[:-1])]),
    )


@_operation
def HcclBarrier(call: Call, comm: int, stream: int) -> None:
    _request(call, comm, stream).collective(None)


def _transfer(
    request: Request, kind: int, name: str, address: int, count: int, code: int, peer: int
) -> Role:
    request.count("count", count)
    dtype = request.moves(code)
    if kind == _SEND:
        return request.send(request.buffer(name, address, READ, dtype, count), peer)
    return request.receive(request.buffer(name, address, WRITE, dtype, count), peer)


def _other_rank(request: Request, name: str, rank: int) -> int:
    if request.rank_in(name, rank) == request.rank:
        raise not_supported(f"{name} is {rank}, the caller itself")
    return rank


@_operation
def HcclSend(
    call: Call, send: int, count: int, code: int, peer: int, comm: int, stream: int
) -> None:
    if count:
        request = _request(call, comm, stream, sendBuf=send)
        peer = _other_rank(request, "destRank", peer)
        request.submit([_transfer(request, _SEND, "sendBuf", send, count, code, peer)])


@_operation
def HcclRecv(
    call: Call, receive: int, count: int, code: int, peer: int, comm: int, stream: int
) -> None:
    if count:
        request = _request(call, comm, stream, recvBuf=receive)
        peer = _other_rank(request, "srcRank", peer)
        request.submit([_transfer(request, _RECEIVE, "recvBuf", receive, count, code, peer)])


@_operation
def HcclBatchSendRecv(call: Call, items: int, item_count: int, comm: int, stream: int) -> None:
    if not item_count:
        return
    request = _request(call, comm, stream, sendRecvInfo=items)
    roles = []
    for at in range(item_count):
        name = f"sendRecvInfo[{at}]"
        kind, address, count, code, peer = get(call, name, items + at * _ITEM_BYTES, _ITEM)
        require_value(f"{name}.sendRecvType", kind, (_SEND, _RECEIVE), Status.HCCL_E_PARA)
        request.rank_in(f"{name}.remoteRank", peer)
        if count:
            require(Status.HCCL_E_PTR, **{f"{name}.buf": address})
            roles.append(_transfer(request, kind, f"{name}.buf", address, count, code, peer))
    request.submit(request.with_own_pairs_joined(roles))
