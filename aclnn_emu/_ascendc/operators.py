"""A project's operators. Their phase 1 runs the project's tiling, and builds the kernel."""

import functools
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from aclnn_emu._ascendc import arguments
from aclnn_emu._ascendc.arguments import Member
from aclnn_emu._ascendc.cores import CONFIG_FAMILIES
from aclnn_emu._ascendc.definitions import Definition, Port
from aclnn_emu._ascendc.engine import function_in
from aclnn_emu._ascendc.kernel_builds import ENTRY, Variant, build_kernel
from aclnn_emu._ascendc.operator_runs import PlannedKernel
from aclnn_emu._ascendc.projects import build_host, loaded_host
from aclnn_emu._ascendc.prototypes import Interface, interfaces
from aclnn_emu._ascendc.tiling import run_tiling
from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.products import Product, find_product
from aclnn_emu._base.prototypes import Prototype
from aclnn_emu._base.status import Status
from aclnn_emu._nn.layout import ND
from aclnn_emu._nn.operators import Operator, Options, check_view
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._nn.plans import Modes, Operand, Plan, Planning
from aclnn_emu._runtime.blocks import WRITE

_MAX_RANK = 25
_MAX_SHOWN = 6000  # characters of what the compiler said


class ProjectOperator(Operator):
    preamble = '#include "aclnn/opdev/op_errno.h"\n\n'  # callers expect ACLNN_SUCCESS

    def __init__(self, project: Path, definition: Definition, interface: Interface) -> None:
        options: Options = {
            "summary": f"Your operator {definition.type}.",
            "products": " ".join(definition.by_family),
            "may_alias": True,
            "direct": True,
            "usual_checks": False,
        }
        name, header, parameters, launched_by = interface
        super().__init__(name, header, parameters, lambda: None, options, module=str(project))
        self.launched_by = launched_by
        self._project = project
        self._definition = definition

    def _validate(self) -> None:
        """The parameters are generated. There need be no output: a kernel may write to an input."""

    def prototypes(self) -> tuple[Prototype, Prototype]:
        first, second = super().prototypes()
        return first, second._replace(name=self.launched_by)

    def functions(self) -> list[Prototype]:
        return super().functions()[: 2 if self.launched_by == self.name else 1]

    def _product(self, modes: Modes) -> Product:
        """Unless the user names one, a project runs as the product that it was written for."""
        families = self._definition.by_family
        name = modes.soc if modes.family in families else _preferred(families)
        if not families or (modes.names_product and modes.family not in families):
            message = f"its OpDef has no AddConfig for {modes.family}, only for {[*families]}"
            fix = "add one, or choose a product with --soc"
            raise Failure(Status.INNER_FIND_KERNEL_ERROR, message, fix=fix)
        product = find_product(name)
        assert product
        return product

    def plan(
        self,
        modes: Modes,
        decoded: Sequence[Hashable],
        fixed: Mapping[str, Any] | None = None,
        planning: Planning | None = None,
    ) -> Plan:
        pairs = list(zip(self.parameters, decoded, strict=True))
        operands = self._operands(pairs)
        for each in operands:
            if min(each.layout.shape, default=0) < 0:
                raise invalid(f"{each.name} is {each.layout}; a size cannot be negative")
            check_view(each.name, each.layout, each.mode, _MAX_RANK)
        given = {parameter.alias: parameter.restore(value) for parameter, value in pairs}
        try:
            return self._plan(modes, given, operands)._replace(decoded=decoded)
        except ToolkitError as error:
            raise _not_built(error) from None

    def _plan(self, modes: Modes, given: dict[str, Any], operands: list[Operand]) -> Plan:
        product = self._product(modes)
        definition, arch = self._definition.by_family[product.family], product.chip.arch
        if any(port.form == "resized" for port in definition.outputs):
            raise unsupported("OutputShapeDependOnCompute", Status.INNER)
        attributes = arguments.packed_attributes(definition, given)
        combination = arguments.choose_combination(definition, given)
        ports = [
            (each, arguments.members_of(each, given, combination)) for each in definition.ports
        ]
        outputs = [each for each in operands if each.mode & WRITE]
        if outputs and not any(each.layout.size for each in outputs):
            return Plan(None, 0, [], operands)
        members, split = [each for _, each in ports], len(definition.inputs)
        tiling = run_tiling(
            loaded_host(self._project, arch).library,
            definition.type,
            product,
            modes.is_deterministic,
            members[:split],
            members[split:],
            attributes,
        )
        tensors = tuple(
            (own[0].dtype, own[0].format)
            if own
            else (arguments.declared_dtype(port, given, combination), ND)
            for port, own in ports
        )
        built = build_kernel(self._project, definition, Variant(arch, tiling.key, tensors))
        copied, refusal = _strided_tensors(ports, split, operands)
        entry = function_in(built.library, ENTRY)
        planned = PlannedKernel(product, entry, built.has_raw_pointers, tiling, ports, copied)
        return Plan(planned.run, tiling.workspace, [], operands, refusal=refusal)


def _preferred(families: Collection[str]) -> str:
    return next((each for each in CONFIG_FAMILIES.values() if each in families), "")


def _strided_tensors(
    ports: list[tuple[Port, list[Member]]], input_count: int, operands: list[Operand]
) -> tuple[frozenset[str], str]:
    """Those to copy for the kernel, and why phase 2 must refuse the launch, if it must."""
    strided = {each.name for each in operands if not each.layout.is_contiguous}
    copied, refusal = set(), ""
    for place, (port, members) in enumerate(ports):
        for name in strided & {each.name for each in members}:
            if port.strided == "copy":
                copied.add(name)
            elif not port.strided and place < input_count:
                refusal = f"{name} is not contiguous, and its OpDef does not say AutoContiguous"
    return frozenset(copied), refusal


def _not_built(error: ToolkitError) -> Failure:
    problem, _, fix = str(error).partition("\n  fix: ")
    failure = Failure(Status.INNER_FIND_KERNEL_ERROR, problem, rules.OPERATOR_FAILED, fix=fix)
    failure.detail = error.compiler_output[:_MAX_SHOWN].rstrip()
    return failure


@functools.cache
def project_operators(path: str) -> dict[str, Operator]:
    project = Path(path)
    definitions = map(Definition.described, build_host(project).description["operators"])
    return {
        interface.name: ProjectOperator(project, definition, interface)
        for definition in definitions
        for interface in interfaces(definition)
    }
