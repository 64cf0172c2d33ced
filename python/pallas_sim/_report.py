"""What a run found and launched, and the files that say so."""

import dataclasses
import json
import os
import tempfile
from collections.abc import Iterable
from typing import Any

from pallas_sim import _sarif
from pallas_sim._allow import NOT_FAULTS
from pallas_sim._errors import UsageError
from pallas_sim._options import Options, Path

_VERSION = 1


class Record(dict[str, Any]):
    """An object of the JSON report, whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __str__(self) -> str:
        return str(self.get("text", dict(self)))


def parse(text: str) -> Any:
    return json.loads(text, object_hook=Record)


def public(finding: Record) -> Record:
    return Record((k, v) for k, v in finding.items() if k not in ("allowed", "colored_text"))


@dataclasses.dataclass
class Report:
    # Allowed ones included.
    all_findings: list[Record] = dataclasses.field(default_factory=list)
    kernels: list[Record] = dataclasses.field(default_factory=list)
    # Kernels that went to JAX's own interpreter.
    interpreted: int = 0
    timing_only: bool = False

    @property
    def findings(self) -> list[Record]:
        return [finding for finding in self.all_findings if not finding.allowed]

    @property
    def allowed_count(self) -> int:
        return len(self.all_findings) - len(self.findings)

    @property
    def errors(self) -> list[Record]:
        return [f for f in self.findings if f.severity == "error" and f.kind not in NOT_FAULTS]

    def has(self, kind: str) -> bool:
        return any(finding.kind == kind for finding in self.findings)

    def add_findings(self, findings: Iterable[Record]) -> None:
        """Folds each into an earlier one of its kind at the same lines, if there is one."""
        earlier = {_identity(finding): finding for finding in self.all_findings}
        for finding in findings:
            if same := earlier.get(_identity(finding)):
                same["count"] += finding.count
            else:
                self.all_findings.append(finding)

    def dumps(self) -> str:
        """For another process of ours."""
        return json.dumps(vars(self))

    @staticmethod
    def loads(text: str) -> "Report":
        return Report(**parse(text))

    def write(self, options: Options) -> None:
        findings = [public(finding) for finding in self.findings]
        if options.report:
            report = {"findings": findings, "allowed": self.allowed_count, "kernels": self.kernels}
            header = {"version": _VERSION, "timing_only": self.timing_only}
            _write_json(options.report, {**header, **report})
        if options.sarif:
            _write_json(options.sarif, _sarif.log(findings))


def _identity(finding: Record) -> tuple[object, ...]:
    lines = frozenset((site.file, site.line) for site in finding.sites)
    return finding.kind, finding.severity, finding.allowed, lines or finding.message


def check_writable(options: Options) -> None:
    """Fails before the run, and not after it."""
    for path in filter(None, (options.report, options.sarif)):
        if os.path.isdir(path):
            raise UsageError(f"cannot write {path}: it is a folder")
        if not _is_stream(path):
            try:
                tempfile.TemporaryFile(dir=os.path.dirname(path)).close()
            except OSError as error:
                raise UsageError(f"cannot write {path}: {error.strerror}") from error


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which must be written and not replaced."""
    return os.fspath(path).startswith("/dev/std") or (
        os.path.exists(path) and not os.path.isfile(path)
    )


def _write_json(path: Path, value: object) -> None:
    """A reader sees the old file or the whole new one."""
    final = path if _is_stream(path) else os.path.realpath(path)
    partial = final if _is_stream(path) else f"{final}.{os.getpid()}.partial"
    try:
        with open(partial, "w", encoding="utf-8") as file:
            file.write(json.dumps(value, indent=1) + "\n")
        if partial != final:
            os.replace(partial, final)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if partial != final and os.path.exists(partial):
            os.remove(partial)
