"""The engine's report as Python's users see it, and the files that it goes to."""

import json
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

from pallas_sim import _engine, _sarif
from pallas_sim._errors import UsageError
from pallas_sim._options import Options, Path


class Record(dict[str, Any]):
    """An object of the JSON report, whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __str__(self) -> str:
        return str(self.get("text", dict(self)))


def _parse(text: str) -> Any:
    return json.loads(text, object_hook=Record)


def record(finding: _engine.Finding) -> Record:
    return Record(_parse(finding.json()))


def records(findings: Iterable[_engine.Finding]) -> list[Record]:
    """Leaves out the allowed ones."""
    return [record(finding) for finding in findings if not finding.allowed]


def launch_records(report: _engine.Report, skip: int = 0) -> list[Record]:
    texts, order = report.launches_json(skip)
    entries = list(map(_parse, texts))
    return [Record(entries[number]) for number in order]


def program_record(report: _engine.Report) -> Record:
    return Record(_parse(report.program_json()))


def write(report: _engine.Report, options: Options, folder: pathlib.Path) -> list[str]:
    """Writes each file that can be written, and returns what went wrong with the others.

    SARIF's paths start from the root of the repository that `folder` is in.
    """
    problems = []
    if options.sarif:
        text = json.dumps(_sarif.log(records(report.findings), folder), indent=1) + "\n"
        problems += attempt(_engine.write_file, os.fspath(options.sarif), [text.encode()])
    if options.coverage:
        problems += write_coverage(report, options.coverage)
    if options.report:
        problems += attempt(report.write, os.fspath(options.report))
    return problems


def write_coverage(report: _engine.Report, path: Path) -> list[str]:
    return attempt(_engine.write_file, os.fspath(path), [_engine.lcov(report)])


def attempt(write_something: Callable[..., object], *args: object) -> list[str]:
    try:
        write_something(*args)
    except ValueError as error:
        return [str(error)]
    return []


def check_writable(paths: Iterable[Path | None]) -> None:
    """Fails before the run, and not after it."""
    for path in filter(None, paths):
        if os.path.isdir(path):
            raise UsageError(f"cannot write {path}: it is a folder")
        if not is_stream(path):
            try:
                tempfile.TemporaryFile(dir=os.path.dirname(path)).close()
            except OSError as error:
                raise UsageError(f"cannot write {path}: {error.strerror}") from error


def is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which is written in place."""
    return os.fspath(path).startswith("/dev/std") or (
        os.path.exists(path) and not os.path.isfile(path)
    )
