"""The user's own operators: loads their files, and keeps their code apart from our internals."""

import contextlib
import copy
import functools
import re
import runpy
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import EVERY_PRODUCT
from aclnn_emu._base.settings import SettingError
from aclnn_emu._base.status import Status
from aclnn_emu._nn.bodies import Run, WrongResult
from aclnn_emu._nn.conversion import number
from aclnn_emu._nn.infos import ScalarInfo
from aclnn_emu._nn.launch import Array, Launch, device_error
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import Operator, Options
from aclnn_emu._nn.parameters import Input, Output, Parameter, ScalarInput, invalid
from aclnn_emu._nn.plans import Operand, Planning
from aclnn_emu._nn.steps import given, provide
from aclnn_emu._runtime.blocks import READ

_RESERVED = ("workspaceSize", "executor")
_declared: dict[str, Operator] = {}  # by the file that is being loaded


class Described(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


def _plain(value: Any) -> Any:
    if isinstance(value, Layout):
        return Described(value.shape, str(value.dtype))
    if isinstance(value, ScalarInfo):
        return number(value)
    return tuple(map(_plain, value)) if type(value) is tuple else value


def _read_only(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_read_only, value))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _explained(error: BaseException, path: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    place = [f"{path}:{each.lineno}" for each in frames if each.filename == path] or [path]
    return f"{place[-1]}: {type(error).__name__}: {error}"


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

    @contextlib.contextmanager
    def _explaining(self, status: Status) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, Failure | MemoryError) and not isinstance(error, WrongResult):
                raise
            fix = "correct the operator, or the shapes that it declares"
            raise Failure(status, _explained(error, self.module), rules.INTERNAL, fix=fix) from None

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
) -> None:
    header = header or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower() + ".h"
    _require_valid(name, header, listed)
    parameters = list(map(copy.copy, listed))
    for each in parameters:
        each.alias = "the " + each.name  # so that no name meets a reserved one
        if isinstance(each, Input) and each.shape:
            each.shape = functools.partial(_shape, each.shape)
        if isinstance(each, Output):
            each.any_shape = each.broadcasts = True
    inputs = [each for each in parameters if not isinstance(each, Input) or each.mode & READ]

    def own_check(*values: Any) -> SimpleNamespace:
        pairs = zip(parameters, values, strict=True)
        seen = SimpleNamespace(**{each.name: _plain(value) for each, value in pairs})
        try:
            if check:
                check(seen)
        except ValueError as error:
            raise invalid(str(error)) from None
        return seen

    def own_body(*values: Any, seen: SimpleNamespace) -> Any:
        arguments = [
            getattr(seen, each.name)
            if isinstance(each, ScalarInput)
            else (value if isinstance(each, Output) else _read_only(value))
            for each, value in zip(inputs, values, strict=True)
        ]
        try:
            return body(*arguments)
        except IndexError as error:
            raise device_error(str(error)) from None

    options: Options = {
        "checks": [provide("seen", given(own_check, *(each.alias for each in parameters)))],
        "may_alias": may_alias,
        "summary": (body.__doc__ or "An operator of your own.").strip().partition("\n")[0],
        "products": EVERY_PRODUCT,
    }
    step = given(own_body, *(each.alias for each in inputs))
    _declared[name] = _UserOperator(name, header, parameters, step, options)


def _shape(rule: Any, seen: SimpleNamespace) -> Any:
    return getattr(getattr(seen, rule), "shape", None) if isinstance(rule, str) else rule(seen)


@functools.cache
def _load(path: str) -> dict[str, Operator]:
    _declared.clear()
    try:
        runpy.run_path(path)
    except (Exception, SystemExit) as error:
        raise SettingError(f"cannot load the operators of {_explained(error, path)}") from None
    if not _declared:
        raise SettingError(f"{path} declares no operator\n  fix: use aclnn_emu.custom.op in it")
    for operator in _declared.values():
        operator.module = path
    return dict(_declared)


def user_operators(paths: Iterable[str]) -> dict[str, Operator]:
    """A later file's operator replaces an earlier one's."""
    return {name: operator for path in paths for name, operator in _load(path).items()}
