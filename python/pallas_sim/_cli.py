"""The `pallas-sim` command."""

import argparse
import contextlib
import enum
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from pallas_sim import _diff, _engine, _options, _script, _terminal
from pallas_sim._errors import UsageError, kinds_of
from pallas_sim._run import Simulation

_EXAMPLES = """\
examples:
  pallas-sim run kernel.py                          check a script on one v6e
  pallas-sim run --chip v5p --devices 8 ring.py     on a slice of eight v5p
  pallas-sim run --html timeline.html kernel.py     see where the cycles go
  pallas-sim run --witness kernel.py                see what each race can do
  pallas-sim run --schedules 20 -m pkg.bench -n 3   twenty schedules of a module
  pallas-sim run --capture bug.capture kernel.py    one file for pallas-sim-replay
  pallas-sim debug -c 'b 31' -c c kernel.py         stop inside a kernel
  pallas-sim diff before.json after.json            compare two runs' reports
  pytest --pallas-sim=v6e tests/                    check a test suite

exit status:
  0 no error finding    1 the script failed by itself    2 usage
  3 an error finding    4 a kernel uses something that is not simulated
"""


class Status(enum.IntEnum):
    CLEAN = 0
    SCRIPT_FAILED = 1
    SLOWER = 1
    USAGE = 2
    ERROR_FINDING = 3
    NOT_SIMULATED = 4
    INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _add_program_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--chip", default="v6e", help="a chip's name or file (default: v6e)")
    _options.add_flags(parser.add_argument)
    parser.add_argument("-q", "--quiet", action="store_true", help="leave out the kernels' timing")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="pallas-sim",
        description="Runs Pallas TPU programs on a CPU, and finds their races and deadlocks.",
        epilog=_EXAMPLES,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"pallas-sim {_engine.version}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("chips", help="list the chips")
    _diff.add_arguments(commands.add_parser("diff", help="show two reports side by side"))
    commands.add_parser("doctor", help="test the installed JAX, and print what a bug report needs")
    run = commands.add_parser(
        "run",
        help="run a script on a simulated slice",
        usage="pallas-sim run [options] (script.py | -m module) [args ...]",
        prog="pallas-sim run",
        epilog=_EXAMPLES,
        formatter_class=layout,
        allow_abbrev=False,
    )
    run.add_argument(
        "--schedules",
        type=int,
        default=1,
        metavar="N",
        help="run the launches under N seeds, and compare",
    )
    _add_program_arguments(run)
    debug = commands.add_parser(
        "debug",
        help="stop inside a script's kernels, as with pdb",
        usage="pallas-sim debug [options] [-c COMMAND]... (script.py | -m module | capture) [args]",
        prog="pallas-sim debug",
        allow_abbrev=False,
    )
    debug.add_argument(
        "-c", "--command", dest="commands", action="append", default=[], metavar="COMMAND",
        help="run this at the prompt first; may be repeated",
    )  # fmt: skip
    debug.add_argument(
        "--dap", action="store_true", help="speak the Debug Adapter Protocol, for an editor"
    )
    _add_program_arguments(debug)
    debug.set_defaults(schedules=1)
    return parser


def main(given: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if given is None else given
    try:
        flags = _parser().parse_args(arguments)
        if flags.command == "doctor":
            from pallas_sim import _doctor

            return Status.CLEAN if _doctor.examine() else Status.USAGE
        if flags.command == "debug":
            from pallas_sim._debug import command

            return command.main(flags)
        if flags.command == "diff":
            return Status.CLEAN if _diff.main(flags) else Status.SLOWER
        return _list_chips() if flags.command == "chips" else _run(flags)
    except UsageError as error:
        _terminal.say(f"pallas-sim: {error}")
        return Status.USAGE
    except KeyboardInterrupt:
        if arguments is not given:
            # XLA's threads may be in a long computation, for which Python would wait as it exits.
            _engine.end_process_soon(Status.INTERRUPTED)
        return Status.INTERRUPTED


def _list_chips() -> Status:
    rows = [("chip", "JAX's device kind", "clock", "per device", "VMEM per core", "HBM per chip")]
    for chip in map(_engine.load_chip, _engine.chip_names()):
        cores = _terminal.counted(chip.tensor_cores_per_device, "TensorCore")
        if sparse := chip.sparse_core.per_device:
            cores += ", " + _terminal.counted(sparse, "SparseCore")
        vmem, hbm = f"{chip.tensor_core.vmem_bytes / 2**20:g} MiB", f"{chip.hbm_bytes / 1e9:.0f} GB"
        rows.append(
            (chip.name, chip.device_kind, f"{chip.clock_hz / 1e9:.2f} GHz", cores, vmem, hbm)
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return Status.CLEAN


def _script_of(flags: argparse.Namespace) -> _script.Script:
    words = (flags.module or []) + flags.script
    if words[:1] == ["--"]:
        del words[0]
    if not words:
        raise UsageError(
            f"name a script, or a module with -m (see pallas-sim {flags.command} --help)"
        )
    script = _script.Script(words[0], bool(flags.module), words[1:])
    script.check_exists()
    return script


def _run(flags: argparse.Namespace, script: _script.Script | None = None) -> Status:
    if flags.schedules < 1:
        raise UsageError(f"schedules must be at least 1: {flags.schedules}")
    script = script or _script_of(flags)
    options = _options.from_flags(flags, chip=flags.chip, _schedules=flags.schedules)

    simulation = Simulation(options, script.folder)
    simulation.owns_process = True
    terminal = sys.stderr
    stop: BaseException | None = None

    def announce(report: _engine.Report) -> None:
        if report.findings or not isinstance(stop, UsageError):
            text = report.describe(_terminal.wants_color(terminal), not flags.quiet)
            _terminal.say(text, terminal)

    def announce_abruptly(report: _engine.Report, status: int) -> int:
        announce(report)
        return Status.USAGE if simulation.problems else report.status(status != 0)

    simulation.announce, simulation.announce_abruptly = announce, announce_abruptly
    try:
        failed, stop = _run_script(script, simulation)
    except KeyboardInterrupt as interrupt:
        stop = interrupt
    finally:
        simulation.deliver()
    for problem in simulation.problems:
        _terminal.say(f"pallas-sim: {problem}", terminal)
    if stop is not None:
        raise stop
    return Status.USAGE if simulation.problems else Status(simulation.report().status(failed))


def _run_script(
    script: _script.Script, simulation: Simulation
) -> tuple[bool, BaseException | None]:
    """Returns whether it failed, and what ends the command after the report, if anything does."""
    folder, environment, process = os.getcwd(), dict(os.environ), os.getpid()
    try:
        error = script.run()
    except KeyboardInterrupt as interrupt:
        error = interrupt
    if os.getpid() != process:  # The script forked, and the report is its parent's.
        raise error or SystemExit
    stop = error if isinstance(error, UsageError | KeyboardInterrupt) else None
    if isinstance(stop, KeyboardInterrupt):
        simulation.session.interrupt()
    # Whoever called `main` goes on from where it was.
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    simulation.close()
    if error is not None and error is not stop:
        _terminal.flush_output()
        with contextlib.suppress(OSError, ValueError):
            _script.print_failure(error, with_message=not kinds_of(error))
    return error is not None, stop
