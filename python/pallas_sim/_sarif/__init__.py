"""Findings in SARIF 2.1.0, which code-scanning services read."""

import collections
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pallas_sim import _engine
from pallas_sim._sarif import rules
from pallas_sim._sarif.repository import Repository
from pallas_sim._sarif.spans import Span

_Object = Mapping[str, Any]

# GitHub's upload action adds a fingerprint of its own, and warns if its key is taken.
_FINGERPRINT = "pallasSimLines/v1"
# GitHub takes no result without a location.
_WHOLE_REPOSITORY = {"physicalLocation": {"artifactLocation": {"uri": "."}}}


def log(findings: Sequence[_Object], folder: Path) -> _Object:
    """`folder` is where the run began."""
    repository = Repository(folder)
    kinds = sorted({finding["kind"] for finding in findings})
    seen = collections.Counter[str]()
    results = []
    for finding in findings:
        spans = _spans(finding, repository)
        digest = _digest(finding["kind"], spans)
        seen[digest] += 1
        results.append(
            {
                "ruleId": finding["kind"],
                "ruleIndex": kinds.index(finding["kind"]),
                "level": finding["severity"],
                "message": {"text": _message(finding, spans)},
                "locations": [_location(spans[0]) if spans else _WHOLE_REPOSITORY],
                "relatedLocations": [{"id": n, **_location(s)} for n, s in enumerate(spans[1:], 1)],
                "partialFingerprints": {_FINGERPRINT: f"{digest}:{seen[digest]}"},
                "occurrenceCount": finding["count"],
            }
        )
    driver = {"name": "pallas-sim", "version": _engine.version, "rules": [*map(rules.of, kinds)]}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "columnKind": "utf16CodeUnits", "results": results}],
    }


def _spans(finding: _Object, repository: Repository) -> list[Span]:
    """The first is one that a service can annotate, if any of them is."""
    spans = [
        Span(repository.find(site["file"]), site)
        for site in finding["sites"]
        # Python names code that has no file in angle brackets, such as "<string>".
        if site["file"] and site["line"] > 0 and not site["file"].startswith("<")
    ]
    if "test" in finding and not any(span.file.is_in_repository for span in spans):
        spans += _span_of_test(finding["test"], repository)
    return sorted(spans, key=lambda span: not span.file.is_in_repository)


def _span_of_test(node_id: str, repository: Repository) -> list[Span]:
    """It stands in for the lines of a kernel that another project ships."""
    parts = node_id.partition("[")[0].split("::")
    file, name = repository.find(parts[0]), parts[-1]
    definition = re.compile(rf"\s*def {re.escape(name)}\b")
    lines = [number for number, text in enumerate(file.lines, 1) if definition.match(text)]
    site = {"column": 0, "end_line": 0, "end_column": 0, "label": "this test launches the kernel"}
    return [Span(file, {"line": line, **site}) for line in lines[:1]]


def _digest(kind: str, spans: Sequence[Span]) -> str:
    """The order of a race's two lines depends on the schedule, and so is left out."""
    identities = sorted(span.identity() for span in spans[:2])
    return hashlib.sha256(repr((kind, identities)).encode()).hexdigest()[:32]


def _message(finding: _Object, spans: Sequence[Span]) -> str:
    """GitHub shows a related location only if the message links to it, by its number."""
    origin = f" (in {finding['origin']})" if "origin" in finding else ""
    lines = [_as_text(finding["message"] + origin)]
    for number, span in enumerate(spans):
        place = re.sub(r"[\\\[\]]", r"\\\g<0>", _as_text(f"{span.file.name}:{span.site['line']}"))
        link = f"[{place}]({number})" if number else "Here"
        lines.append(f"{link}: {_as_text(span.site['label'] or 'this line')}")
    if "help" in finding:
        lines.append(f"Help: {_as_text(finding['help'])}")
    return "\n".join(lines)


def _as_text(words: str) -> str:
    """SARIF would take "{0}" for a placeholder, and "[a](1)" for a link."""
    return words.replace("{", "{{").replace("}", "}}").replace("](", "] (")


def _location(span: Span) -> _Object:
    file, label = {"uri": span.file.uri}, span.site["label"]
    place = {"physicalLocation": {"artifactLocation": file, "region": span.region()}}
    return {**place, "message": {"text": _as_text(label)}} if label else place
