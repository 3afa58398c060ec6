"""The user's own operators: loads their files, and keeps their code apart from our internals."""

import contextlib
import copy
import functools
import operator
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import EVERY_PRODUCT
from aclnn_emu._base.settings import SettingError
from aclnn_emu._base.status import Status
from aclnn_emu._nn.bodies import INFO, Run
from aclnn_emu._nn.conversion import number
from aclnn_emu._nn.infos import ScalarInfo
from aclnn_emu._nn.launch import Launch, device_error
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import Operator, Options
from aclnn_emu._nn.parameters import Input, Output, Parameter, invalid
from aclnn_emu._nn.plans import Operand, Planning
from aclnn_emu._nn.steps import given, provide
from aclnn_emu._nn.user_bodies import UnfitResult, call_body
from aclnn_emu._nn.user_imports import UserFile
from aclnn_emu._runtime.blocks import READ

_RESERVED = ("workspaceSize", "executor")
_declared: dict[str, "_UserOperator"] = {}  # by the file that is being loaded


class Described(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


def _plain(value: Any) -> Any:
    if isinstance(value, Layout):
        return Described(value.shape, str(value.dtype))
    if isinstance(value, ScalarInfo):
        return number(value)
    if isinstance(value, DType):
        return str(value)
    return tuple(map(_plain, value)) if type(value) is tuple else value


def _explained(error: BaseException, file: UserFile, otherwise: str) -> str:
    """With the innermost line of the user's own code."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{each.filename}:{each.lineno}" for each in frames if each.filename in file.sources]
    kind = "" if isinstance(error, UnfitResult) else f"{type(error).__name__}: "
    return f"{places[-1] if places else otherwise}: {kind}{error}"


def _require_valid(name: str, header: str, parameters: Sequence[Parameter]) -> None:
    if not re.fullmatch(r"aclnn[A-Z][A-Za-z0-9_]*", name) or name in ("aclnnInit", "aclnnFinalize"):
        raise ValueError(f"{name!r} is no name for an operator, as 'aclnnMyOp' is")
    if not re.fullmatch(r"aclnn_[A-Za-z0-9_]+\.h", header):
        raise ValueError(f"{header!r} is no name for its header, as 'aclnn_my_op.h' is")
    names = [*_RESERVED]
    for each in parameters:
        if not isinstance(each, Parameter):
            raise TypeError(f"{each!r} is no parameter, as Input('x') is")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", each.name) or each.name in names:
            raise ValueError(f"{each.name!r} cannot name a parameter of {name}, or names two")
        names.append(each.name)
    tensors = [each for each in parameters if isinstance(each, Input)]
    single = [each.name for each in tensors if not each.is_list]
    for each in tensors:
        if isinstance(each.shape, str) and each.shape not in single:
            raise ValueError(f"{each.name} cannot have the shape of {each.shape!r}: no such tensor")
    if not any(isinstance(each, Output) for each in tensors):
        raise ValueError(f"{name} needs an Output or an InOut")


class _UserOperator(Operator):
    """Reports an exception in its functions with the line of the user's file."""

    is_reentrant = False
    file: UserFile
    place: str  # of its declaration

    def explain(self, error: BaseException) -> str:
        return _explained(error, self.file, self.place)

    @contextlib.contextmanager
    def _explaining(self, status: Status) -> Iterator[None]:
        try:
            yield
        except (Failure, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise Failure(status, self.explain(error), rules.OPERATOR_FAILED) from None

    def _check(self, planning: Planning, values: dict[str, Any]) -> bool:
        with self._explaining(Status.INNER):
            return super()._check(planning, values)

    def _bind(self, operands: list[Operand], values: dict[str, Any]) -> Run:
        run = super()._bind(operands, values)

        def explained_run(launch: Launch, arrays: Sequence[Array]) -> None:
            with self._explaining(Status.RT_INTERNAL_ERROR):
                run(launch, arrays)

        return explained_run


def declare(
    name: str,
    header: str,
    listed: Sequence[Parameter],
    body: Callable[..., Any],
    check: Callable[[Any], object] | None,
    may_alias: bool,
    workspace: int | Callable[[Any], int] | None,
    place: str,
) -> None:
    header = header or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower() + ".h"
    _require_valid(name, header, listed)
    if workspace is not None and not callable(workspace):
        _byte_count(workspace)
    parameters = list(map(copy.copy, listed))
    for each in parameters:
        each.alias = each.name + ":"  # so that no name meets a reserved one
        if isinstance(each, Input) and each.shape:
            each.shape = functools.partial(_shape, each.shape)
        if isinstance(each, Output):
            each.broadcasts = True
    inputs = [each for each in parameters if not isinstance(each, Input) or each.mode & READ]
    outputs = [each for each in parameters if isinstance(each, Output)]

    def own_check(*values: Any) -> SimpleNamespace:
        pairs = zip(parameters, values, strict=True)
        seen = SimpleNamespace(**{each.name: _plain(value) for each, value in pairs})
        try:
            if check:
                check(seen)
        except ValueError as error:
            raise invalid(str(error)) from None
        return seen

    def own_workspace(seen: SimpleNamespace, planning: Planning) -> None:
        if workspace is not None:
            planning.workspace = _byte_count(workspace(seen) if callable(workspace) else workspace)

    def own_body(*values: Any, seen: SimpleNamespace, launch: Launch) -> Any:
        passed = [
            (each, value if isinstance(each, Input) else getattr(seen, each.name))
            for each, value in zip(inputs, values, strict=False)
        ]
        described = list(zip(outputs, values[len(inputs) :], strict=True))
        try:
            return call_body(body, passed, described, launch)
        except IndexError as error:
            raise device_error(declared.explain(error)) from None

    read = [each for each in inputs if isinstance(each, Input)]
    options: Options = {
        "checks": [
            provide("seen", given(own_check, *(each.alias for each in parameters))),
            own_workspace,
        ],
        "may_alias": may_alias,
        # Nothing declares which elements a body uses, so the checker must find out.
        "masks": " ".join(each.alias for each in read if each not in outputs),
        "copies": " ".join(each.alias for each in read if each in outputs),
        "summary": (body.__doc__ or "An operator of your own.").strip().partition("\n")[0],
        "products": EVERY_PRODUCT,
    }
    names = [each.alias for each in inputs] + [each.alias + INFO for each in outputs]
    declared = _UserOperator(name, header, parameters, given(own_body, *names), options)
    declared.place = place
    _declared[name] = declared


def _byte_count(size: int) -> int:
    if not 0 <= operator.index(size) < 1 << 63:
        raise ValueError(f"{size} is no size for a workspace")
    return int(size)


def _shape(rule: Any, seen: SimpleNamespace) -> Any:
    return getattr(getattr(seen, rule), "shape", None) if isinstance(rule, str) else rule(seen)


@functools.cache
def load_file(
    path: str, declare_more: Callable[[dict[str, Any]], None] = lambda names: None
) -> tuple[UserFile, dict[str, Operator]]:
    _declared.clear()
    file = UserFile(path)
    try:
        declare_more(file.run())
    except (Exception, SystemExit) as error:
        problem = _explained(error, file, path)
        raise SettingError(f"cannot load the operators of {problem}") from None
    if not _declared:
        raise SettingError(f"{path} declares no operator\n  fix: use aclnn_emu.custom.op in it")
    for each in _declared.values():
        each.module, each.file = path, file
    return file, dict(_declared)
