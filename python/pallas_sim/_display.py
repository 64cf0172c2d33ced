"""How results show themselves in a notebook. All text of the user's is escaped."""

import html
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pallas_sim import _terminal
from pallas_sim._report import Record

if TYPE_CHECKING:
    from pallas_sim._estimate import Estimate
    from pallas_sim._tune import Trial, Tuning

_ROWS_SHOWN = 50
_BAR_PIXELS = 120


def estimate_html(estimate: "Estimate") -> str:
    by_name: dict[str, list[Record]] = {}
    for launch in estimate.kernels:
        by_name.setdefault(launch.name, []).append(launch)
    rows = []
    for launches in sorted(by_name.values(), key=lambda own: -_seconds(own)):
        longest = max(launches, key=lambda launch: launch.cycles)
        time = _timed(_seconds(launches), estimate.seconds)
        rows.append([_details(longest.name, longest.text), len(launches), *time, *_use(longest)])
    times = f"{_time(estimate.seconds)} in {_terminal.counted(len(estimate.kernels), 'launch')}"
    parts = [
        f"<p><b>{_time(estimate.program_seconds)}</b> simulated for the program, with {times}.</p>",
        _table(("kernel", "launches", "time", "", *_USE), rows),
        _details("The whole program, with XLA's ops", estimate.program.get("text", "")),
    ]
    return "".join(parts + [f"<pre>{html.escape(f.text)}</pre>" for f in estimate.findings])


def tuning_html(tuning: "Tuning") -> str:
    trials = tuning.ranked + tuning.rejected
    configs = [trial.config for trial in trials] + tuning.unfinished
    keys = list(dict.fromkeys(key for config in configs for key in config))
    slowest = max((getattr(trial, tuning.by) for trial in tuning.ranked[:_ROWS_SHOWN]), default=0)

    def values(config: dict[str, Any]) -> list[str]:
        return [html.escape(repr(config[key])) if key in config else "" for key in keys]

    ranked = [
        [*values(t.config), *_timed(getattr(t, tuning.by), slowest), *_why(t)]
        for t in tuning.ranked
    ]
    others = [[*values(t.config), _details(t.reason or "", t.message)] for t in tuning.rejected]
    timed = "kernels" if tuning.by == "seconds" else "whole program"
    others += [[*values(config), "unfinished"] for config in tuning.unfinished]
    return (
        f"<p>{len(ranked):,} of {_terminal.counted(len(configs), 'candidate')} ranked "
        f"by the simulated time of the {timed}.</p>"
        + _table((*keys, "time", "", *_USE, ""), ranked)
        + _table((*keys, "set aside"), others)
    )


_USE = ("bound", "MXU", "HBM", "peak VMEM")


def _use(launch: Record) -> list[str]:
    use, vmem = launch.utilization, f"{launch.peak_vmem_bytes / 2**20:,.1f} MiB"
    return [html.escape(launch.bound), f"{use.mxu:.0%}", f"{use.hbm:.0%}", vmem]


def _why(trial: "Trial") -> list[str]:
    longest = max(trial.kernels, key=lambda launch: launch.cycles, default=None)
    return [*_use(longest), _details("analysis", longest.text)] if longest else []


def _seconds(launches: Iterable[Record]) -> float:
    return sum(launch.seconds for launch in launches)


def _time(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} us"


def _timed(seconds: float, whole: float) -> list[str]:
    width = round(_BAR_PIXELS * seconds / (whole or 1))
    return [_time(seconds), f'<div style="background:#4a90d9;height:.8em;width:{width}px"></div>']


def _details(summary: str, text: str) -> str:
    return (
        f'<details style="text-align:left"><summary>{html.escape(summary)}</summary>'
        f'<pre style="white-space:pre-wrap">{html.escape(text)}</pre></details>'
    )


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The cells are HTML already."""
    if not rows:
        return ""
    head = "".join(f"<th>{html.escape(str(heading))}</th>" for heading in headings)
    body = "".join(
        "<tr>" + "".join(f'<td style="vertical-align:top">{cell}</td>' for cell in row) + "</tr>"
        for row in rows[:_ROWS_SHOWN]
    )
    more = f"<p>and {len(rows) - _ROWS_SHOWN:,} more</p>" if len(rows) > _ROWS_SHOWN else ""
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{more}"
