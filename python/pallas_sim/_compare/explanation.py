"""Puts together all that a comparison says."""

from collections.abc import Iterator, Sequence

import numpy as np

from pallas_sim import _engine, _terminal
from pallas_sim._compare import error_map, place_patterns, rounding, value_patterns, words
from pallas_sim._compare.differences import Array, Difference, Tolerance, differences_of, errors_of
from pallas_sim._compare.runs import Outcome
from pallas_sim._compare.views import View, places_of, views_of
from pallas_sim._compare.writers import Writers
from pallas_sim._jax.origins import Origins

# Text, and the picture that a notebook shows in its place, if there is one.
type Part = tuple[str, str]
type _Rows = list[tuple[str, list[str]]]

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
            parts += _of_result(outcome, differences[i], _tags_of(differences, i, tags), origins)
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


def _tags_of(
    differences: Sequence[Difference], index: int, tags: Sequence[Array | None] | None
) -> Array | None:
    if tags is None:
        return None
    # A program's results may begin with tokens.
    own, shape = tags[index - len(differences)], differences[index].got.shape
    if own is not None and differences[index].dtype.kind == "c":
        own = np.stack([own, own], -1)
    return own if own is not None and own.shape == shape else np.zeros(shape, np.int64)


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
    outcome: Outcome, difference: Difference, tags: Array | None, origins: Origins
) -> Iterator[Part]:
    """`tags` is None if the program could not be followed."""
    wrong = difference.wrong
    beyond = f", beyond {difference.tolerance}" * bool(difference.precision or difference.asked)
    count = f"{np.count_nonzero(wrong):,} of {_terminal.counted(wrong.size, 'element')}"
    yield f"{_typed(difference)} differs from the reference in {count}{beyond}", ""
    worst = np.unravel_index(difference.worst, wrong.shape)
    values = (words.number(x[worst]) for x in (difference.got, difference.want))
    element = f"{difference.name}{list(map(int, worst)) or ''}"
    rows = [
        ("where", [words.region(difference.name, wrong)] * bool(wrong.ndim)),
        ("worst", ["{} is {}, and should be {}".format(element, *values)]),
        *_way_back(outcome, wrong, tags, origins),
    ]
    yield words.table(rows), ""
    yield from _of_kernels(outcome, difference, tags, origins)


def _way_back(outcome: Outcome, wrong: Array, tags: Array | None, origins: Origins) -> _Rows:
    """What lies between the kernels and the wrong elements."""
    afterwards, untraced = [], []
    if not outcome.launches:
        untraced.append("the function launches no Pallas TPU kernel")
    elif outcome.lineage.is_full:
        untraced.append("the kernels store and copy too often to be taken down: try smaller arrays")
    elif tags is None:
        untraced.append("the way that the program's loops and branches took cannot be worked out")
    elif not outcome.was_traced and not tags.any():
        untraced.append("jax.jit cannot trace the function, and this is no kernel's whole output")
    elif lost := int(np.count_nonzero(tags[wrong] == 0)):
        untraced.append(
            f"{_terminal.counted(lost, 'element')} cannot be traced to any kernel's output"
        )
    for change, combines in [] if tags is None else origins.changes_in(tags[wrong]):
        op = f"XLA's `{change.name}` at {words.place(change.file, change.line)}"
        if combines:
            untraced.append(
                f"{op} combines several elements, so these cannot be traced to one place"
            )
        else:
            afterwards.append(f"{op} changes them after the kernel, and may be at fault too")
    return [("afterwards", afterwards), ("not traced", untraced)]


def _of_kernels(
    outcome: Outcome, difference: Difference, tags: Array | None, origins: Origins
) -> Iterator[Part]:
    lineage = outcome.lineage
    exact: list[View] = []
    rough: list[View] = []
    if tags is not None and not (combined := origins.is_combined(tags)).any():
        exact += views_of(difference, tags, origins, lineage)
    elif tags is not None:
        exact += views_of(difference, tags * ~combined, origins, lineage)
        rough += views_of(difference, tags * combined, origins, lineage)
    if rough or not exact:
        yield from _of_view(View.of_result(difference), [], [])
    places = places_of(map(lineage.launch, range(outcome.launches)))
    for view in [*exact, *rough][:_MOST_VIEWS]:
        writers, heading = Writers(view, lineage, origins, places), _heading(view, lineage)
        if view in exact:
            yield words.table([("kernel", heading + _in_output(view))]), ""
            yield from _of_view(view, list(writers.patterns()), writers.rows(with_blocks=True))
        else:
            heading.append("these are for just one of the elements that go into each wrong one:")
            yield words.table([("kernel", heading), *writers.rows(with_blocks=False)]), ""
    if (more := len(exact) + len(rough) - _MOST_VIEWS) > 0:
        yield words.table([("kernel", [f"and {_terminal.counted(more, 'more output')}"])]), ""


def _heading(view: View, lineage: _engine.Lineage) -> list[str]:
    launch, left_out = view.launches[0], view.launches_left_out
    kernel = f"`{launch.name}` at {words.place(*lineage.line(launch.line))}"
    blocks = f", in blocks of {list(view.block)}" if view.block else ""
    return [
        f"{kernel}, whose output is {view.name}{list(view.shape)}{blocks}",
        *[f"this leaves out {_terminal.counted(left_out, 'launch')}"] * (left_out > 0),
    ]


def _in_output(view: View) -> list[str]:
    """Where the wrong elements are in the kernel's output, if that is not the result itself."""
    if view.is_result and view.shape == view.difference.got.shape:
        return []
    text = f"wrong in {words.region(view.name, view.wrong.any(0))}"
    for launch, *index in np.argwhere(view.places == view.difference.worst).tolist():
        text += f", and worst in {view.name}{index}{view.of_launch(launch)}"
    return [text]


def _of_view(view: View, of_writers: list[str], rows: _Rows) -> Iterator[Part]:
    found = [*place_patterns.patterns(view), *of_writers, *value_patterns.patterns(view)]
    if text := words.table([("pattern", "\n".join(found).splitlines()), *rows]):
        yield text, ""
    if view.places.size > 1:
        yield words.table([("map", error_map.as_text(view))]), error_map.as_picture(view)
