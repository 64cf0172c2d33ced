"""Puts together all that a comparison says."""

from collections.abc import Iterator, Sequence

import numpy as np

from pallas_sim import _terminal
from pallas_sim._compare import error_map, place_patterns, rounding, value_patterns, words
from pallas_sim._compare.differences import Array, Difference, Tolerance, differences_of, errors_of
from pallas_sim._compare.runs import Outcome
from pallas_sim._compare.views import View, places_of, views_of
from pallas_sim._compare.writers import Writers
from pallas_sim._jax.origins import Origins

# Text, and the picture that a notebook shows in its place, if there is one.
type Part = tuple[str, str]

_MOST_RESULTS = 4
_MOST_VIEWS = 3


def explain(outcome: Outcome, tolerance: Tolerance | None, reruns: bool) -> tuple[bool, list[Part]]:
    """Returns whether the results agree, too."""
    differences = differences_of(outcome.actual, outcome.expected, tolerance)
    wrong = [i for i, difference in enumerate(differences) if difference.wrong.any()]
    parts = [(_agreement(one), "") for one in ([] if wrong else differences[:_MOST_RESULTS])]
    if wrong:
        origins = Origins()
        tags = None if outcome.lineage.is_full else outcome.find_tags(origins)
        for i in wrong[:_MOST_RESULTS]:
            # A program's results may begin with tokens.
            own = None if tags is None else tags[i - len(differences)]
            parts += _of_result(outcome, differences[i], own, origins, is_followed=tags is not None)
        rest = [one.name for one in differences if not one.wrong.any()]
        untold = [differences[i].name for i in wrong[_MOST_RESULTS:]]
        rows = [
            ("also wrong", [words.some(untold)] * bool(untold)),
            ("right", [words.some(rest)] * bool(rest)),
            (
                "rounding",
                rounding.verdict(outcome, differences) if reruns and outcome.launches else [],
            ),
        ]
        parts += [(text, "") for text in [words.table(rows)] if text]
    elif len(differences) > _MOST_RESULTS:
        parts.append((f"and so do the other {len(differences) - _MOST_RESULTS:,} results", ""))
    parts += [(f"\n{finding}", "") for finding in outcome.findings]
    return not wrong, parts


def _typed(difference: Difference) -> str:
    return f"{difference.name}, {difference.dtype}{list(difference.got.shape)},"


def _agreement(difference: Difference) -> str:
    largest = errors_of(difference.got, difference.want).max(initial=0)
    nans = int(np.count_nonzero(np.isnan(difference.got)))
    both = f"; both have a NaN in {_terminal.counted(nans, 'element')}" * (nans > 0)
    if largest == 0:
        return f"{_typed(difference)} equals the reference{both}"
    near = value_patterns.rounding_of(difference, difference.got, difference.want)
    return (
        f"{_typed(difference)} agrees with the reference within {difference.tolerance}: "
        f"it is off by at most {largest:.3g}{f', {near}' * bool(near)}{both}"
    )


def _of_result(
    outcome: Outcome,
    difference: Difference,
    tags: Array | None,
    origins: Origins,
    is_followed: bool,
) -> Iterator[Part]:
    wrong = difference.wrong
    count = int(np.count_nonzero(wrong))
    worst = np.unravel_index(
        np.argmax(np.where(wrong, errors_of(difference.got, difference.want), -1)), wrong.shape
    )
    element = f"{difference.name}{[int(i) for i in worst] or ''}"
    beyond = f", beyond {difference.tolerance}" * bool(difference.precision or difference.asked)
    yield (
        (
            f"{_typed(difference)} differs from the reference in {count:,} of "
            f"{_terminal.counted(wrong.size, 'element')}{beyond}"
        ),
        "",
    )

    if tags is None or tags.shape != wrong.shape:
        tags = np.zeros(wrong.shape, np.int64)
    changes = origins.changes_in(tags[wrong])
    combined = origins.is_combined(tags)
    exact = list(views_of(difference, np.where(combined, 0, tags), origins, outcome.lineage))
    rough = list(views_of(difference, np.where(combined, tags, 0), origins, outcome.lineage))
    untraced = (
        [_why_untraced(outcome, is_followed, lost)]
        if (lost := int(np.count_nonzero(tags[wrong] == 0)))
        else []
    )
    afterwards = []
    for change, combines in changes:
        op = f"XLA's `{change.name}` at {words.place(change.file, change.line)}"
        if combines:
            untraced.append(
                f"{op} combines several elements, so these cannot be traced to one place"
            )
        else:
            afterwards.append(f"{op} changes them after the kernel, and may be at fault too")
    rows = [
        ("where", [words.region(difference.name, wrong)] * bool(wrong.ndim)),
        (
            "worst",
            [
                f"{element} is {words.number(difference.got[worst])}, "
                f"and should be {words.number(difference.want[worst])}"
            ],
        ),
        ("afterwards", afterwards),
        ("not traced", untraced),
    ]
    yield words.table(rows), ""
    if rough or not exact:
        yield from _of_view(View.of_result(difference), [])
    for view in exact[:_MOST_VIEWS]:
        writers = _writers(outcome, view)
        yield words.table([("kernel", _kernel(outcome, view, worst))]), ""
        yield from _of_view(view, writers.rows(), list(writers.patterns()))
    for view in rough[: max(0, _MOST_VIEWS - len(exact))]:
        heading = [
            *_kernel(outcome, view, None),
            "what follows is for one of the elements that go into each wrong one",
        ]
        yield words.table([("kernel", heading), *_writers(outcome, view).rows(is_sample=True)]), ""
    if (more := len(exact) + len(rough) - _MOST_VIEWS) > 0:
        yield words.table([("kernel", [f"and {_terminal.counted(more, 'more output')}"])]), ""


def _writers(outcome: Outcome, view: View) -> Writers:
    launches = map(outcome.lineage.launch, range(outcome.launches))
    return Writers(view, outcome.lineage, places_of(launches))


def _why_untraced(outcome: Outcome, is_followed: bool, count: int) -> str:
    if not outcome.launches:
        return "the function launches no Pallas TPU kernel"
    if outcome.lineage.is_full:
        return "the kernels store and copy too often to be taken down: try smaller arrays"
    if not outcome.was_traced:
        return "jax.jit cannot trace the function, and this result is no kernel's whole output"
    if not is_followed:
        return "the way that the program's loops and branches took cannot be worked out"
    return f"{_terminal.counted(count, 'wrong element')} cannot be traced to any kernel's output"


def _kernel(outcome: Outcome, view: View, worst: Sequence[int] | None) -> list[str]:
    launch = view.launches[0]
    blocks = f", in blocks of {list(view.block)}" if view.block else ""
    lines = [
        f"`{launch.name}` at {words.place(*outcome.lineage.line(launch.line))}, "
        f"whose output is {view.name}{list(view.shape)}{blocks}"
    ]
    if view.launches_left_out:
        lines.append(f"this leaves out {_terminal.counted(view.launches_left_out, 'launch')}")
    is_result = np.array_equal(view.places, View.of_result(view.difference).places)
    if worst is not None and not is_result:
        where = f"wrong in {words.region(view.name, view.wrong.any(0))}"
        place = (
            np.ravel_multi_index(tuple(worst), view.difference.wrong.shape or (1,)) if worst else 0
        )
        for number, *index in np.argwhere(view.places == place).tolist():
            of = f" of {view.launch_name(number)}" if view.launch_name(number) else ""
            where += f", and worst in {view.name}{index}{of}"
        lines.append(where)
    return lines


def _of_view(
    view: View, rows: list[tuple[str, list[str]]], patterns: Sequence[str] = ()
) -> Iterator[Part]:
    found = [*place_patterns.patterns(view), *patterns, *value_patterns.patterns(view)]
    if text := words.table([("pattern", "\n".join(found).splitlines()), *rows]):
        yield text, ""
    if view.places.size > 1:
        yield words.table([("map", error_map.as_text(view))]), error_map.as_picture(view)
