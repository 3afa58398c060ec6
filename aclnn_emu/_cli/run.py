"""The run command: builds if need be, starts the program, and decides the exit status."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.settings import (
    ALL_SETTINGS,
    CALL_LOG_VARIABLE,
    PROJECT_FLAGS_VARIABLE,
    SUPPRESSION_LOG_VARIABLE,
    VERDICT_VARIABLE,
    SettingError,
    Settings,
    user_operator_files,
)
from aclnn_emu._checks.exit_status import ExitStatus
from aclnn_emu._checks.report_file import ReportFile
from aclnn_emu._checks.suppression_use import SuppressionUse
from aclnn_emu._checks.suppressions import load_suppressions
from aclnn_emu._toolkit.programs import build, is_source
from aclnn_emu._toolkit.root import environment, toolkit_root

_LINKABLE = (".o", ".a", ".so")


def run(options: Namespace) -> int:
    variables = _setting_variables(options)
    if not options.targets + options.arguments:
        raise SettingError("run needs source files or a program")
    settings = Settings(variables)
    if options.fault_sweep and settings.fault:
        raise SettingError("--fault-sweep chooses the faults itself, so leave --fault out")
    if options.fault_sweep and (settings.trace or settings.verbose):
        raise SettingError(
            "--fault-sweep makes many runs, so it takes neither --trace nor --verbose\n"
            "  fix: trace one of them, with the --fault that the sweep prints"
        )
    if not options.fault_sweep and (options.sweep_only, options.sweep_jobs) != (None, None):
        raise SettingError("--sweep-only and --sweep-jobs need --fault-sweep")
    if options.I or options.D:
        os.environ[PROJECT_FLAGS_VARIABLE] = shlex.join(_compiler_flags(options))
    root = toolkit_root()
    if settings.fault:
        from aclnn_emu._toolkit.functions import check_faults

        check_faults(root, settings.fault)
    command, variables = _command(root, options), environment(root) | variables
    with tempfile.TemporaryDirectory() as scratch, _summing_suppressions(settings, scratch) as log:
        if options.fault_sweep:
            from aclnn_emu._cli.sweep import sweep

            status, has_failed = sweep(
                command, variables | log, options.sweep_only, options.sweep_jobs
            )
            has_failed &= settings.fail_on is not None
        else:
            status, has_failed = _run_plainly(command, variables | log, settings, scratch)
    if status < 0:
        cause = f"signal {-status} ({signal.strsignal(-status)})"
        print(f"aclnn-emu: the program ended by {cause}", file=sys.stderr)
        if settings.trace:
            from aclnn_emu._trace.trace_file import note_signal

            note_signal(settings.trace, cause)
    if status == -signal.SIGABRT and not is_source((options.targets + options.arguments)[0]):
        _explain_abort()
    return ExitStatus.of_launcher(status, has_failed)


def _explain_abort() -> None:
    from aclnn_emu._toolkit.torch_builds import has_torch_npu, require_cpu_build

    try:
        if has_torch_npu():
            require_cpu_build()
    except ToolkitError as error:
        print(f"aclnn-emu: note: {error}", file=sys.stderr)


@contextlib.contextmanager
def _summing_suppressions(settings: Settings, scratch: str) -> Iterator[dict[str, str]]:
    """An entry is unused only if no process, and no run of a sweep, has used it."""
    if not settings.suppress:
        yield {}
        return
    use, log = SuppressionUse(settings.suppress, None), os.path.join(scratch, "suppressed")
    yield {SUPPRESSION_LOG_VARIABLE: log}
    use.read_log(log)
    use.finish()


def _run_plainly(
    command: list[str], variables: dict[str, str], settings: Settings, scratch: str
) -> tuple[int, bool]:
    verdict, log = os.path.join(scratch, "failed"), os.path.join(scratch, "calls")
    private = {VERDICT_VARIABLE: verdict} | ({CALL_LOG_VARIABLE: log} if settings.fault else {})
    status = _wait_for(command, variables | private)
    if settings.fault and not os.path.exists(log):  # no emulator ran that could have said so
        from aclnn_emu._checks.reporter import Reporter

        reporter = Reporter(settings, ExitStatus(settings.fail_on, verdict).on_reported)
        for fault in settings.fault:
            reporter.report(fault.unfired(0))
    return status, os.path.exists(verdict)


def _setting_variables(options: Namespace) -> dict[str, str]:
    """Checked here, so that a bad value stops the run before anything is built."""
    variables = {}
    for setting in ALL_SETTINGS:
        text, source = getattr(options, setting.name), setting.flag
        if text is None:
            text, source = os.environ.get(setting.variable) or None, setting.variable
        if text is not None:
            variables[setting.variable] = setting.checked(text, source)
    settings = Settings(variables)
    if settings.suppress:
        load_suppressions(settings.suppress)
    if settings.report and is_source(settings.report):
        raise SettingError(f"--report takes a file to write to, but {settings.report} is a source")
    if settings.report:
        ReportFile(settings.report)
    if settings.trace:
        from aclnn_emu._trace import trace_file

        trace_file.begin(settings.trace, may_join=False)
    return variables


def _compiler_flags(options: Namespace) -> list[str]:
    folders = [f"-I{os.path.abspath(folder)}" for folder in options.I]
    return folders + [f"-D{macro}" for macro in options.D]


def _command(root: Path, options: Namespace) -> list[str]:
    targets: list[str] = options.targets
    if targets and is_source(targets[0]):
        if others := [
            each for each in targets if not (is_source(each) or each.endswith(_LINKABLE))
        ]:
            raise SettingError(
                f"{others[0]!r} is no C or C++ source\n  fix: put the program's arguments after --"
            )
        sources = [each for each in targets if is_source(each)]
        libraries = [os.path.abspath(each) for each in targets if not is_source(each)]
        for folder in map(os.path.abspath, options.L):
            libraries += [f"-L{folder}", "-Xlinker", "-rpath", "-Xlinker", folder]
        libraries += [f"-l{name}" for name in options.l]
        flags = _compiler_flags(options)
        soc = options.soc or os.environ.get(Settings.soc.variable, "")
        program, said = build(
            root, sources, sanitize=options.sanitize, flags=flags, libraries=libraries, soc=soc
        )
        print(said, end="", file=sys.stderr, flush=True)
        return [str(program), *options.arguments]
    if options.sanitize:
        raise SettingError("--sanitize needs source files, since it changes how they are built")
    has_project = any(map(os.path.isdir, user_operator_files()))
    if ((options.I or options.D) and not has_project) or options.L or options.l:
        raise SettingError("-I, -D, -L and -l need source files, since they are the compiler's")
    name, *arguments = targets + options.arguments
    if name.lower().endswith(".py") and os.path.isfile(name):
        return [sys.executable, name, *arguments]
    # Last come the commands of this installation, whose environment need not be activated.
    path = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    found = os.path.abspath(name) if os.path.isfile(name) else shutil.which(name, path=path)
    if not found:
        fix = "name a program, or source files that end in .c or .cpp"
        raise ToolkitError(f"there is no file or command {name!r}", fix)
    return [found, *arguments]


def _wait_for(command: list[str], variables: dict[str, str]) -> int:
    try:
        child = subprocess.Popen(command, env=variables, close_fds=False)
    except OSError as error:
        from aclnn_emu._toolkit.runs import cannot_start

        raise cannot_start(command, error) from None
    # A terminal sends its signals to the program as well; pass on only the others.
    is_foreground = _is_in_foreground()
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP):
        if is_foreground and number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)
        else:
            signal.signal(number, lambda number, _: child.send_signal(number))
    return child.wait()


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
