"""How a view's wrong values follow from the right ones."""

import math
from collections.abc import Callable, Iterator

import jax.numpy as jnp
import numpy as np

from pallas_sim._compare import words
from pallas_sim._compare.differences import Array, Difference, epsilon, errors_of, is_float
from pallas_sim._compare.views import View

# Fewer elements than this fit a pattern by chance.
_LEAST_ELEMENTS = 4
_MOST_PIECES_TRIED = 32
_MOST_EXAMPLES = 4
# How many units in the last place still count as rounding.
_ROUNDINGS = 4


def patterns(view: View) -> Iterator[str]:
    """The count of values that are no numbers, and the first pattern that the values fit."""
    got, want = view.got[view.wrong], view.want[view.wrong]
    for name, values, test in (
        ("NaN", got, np.isnan),
        ("infinite", got, np.isinf),
        ("not finite in the reference", want, lambda x: ~np.isfinite(x)),
    ):
        if count := np.count_nonzero(test(values)):
            yield f"{'all' if count == got.size else f'{count:,}'} of them are {name}"
    if not (np.isfinite(got).all() and np.isfinite(want).all()):
        return
    tests = (
        _constant,
        _other_blocks,
        _other_rows,
        _in_step,
        _turned,
        _by_row,
        _reordered,
        _rounded,
    )
    with np.errstate(all="ignore"):
        if found := next(filter(None, (test(view, got, want) for test in tests)), ""):
            yield found


def _fits(view: View, got: Array, guess: Array, want: Array) -> bool:
    """Whether the guess is right, and far nearer than the reference is."""
    if got.size < _LEAST_ELEMENTS or not view.difference.loosest.holds(got, guess).all():
        return False
    return bool(errors_of(got, guess).mean() < errors_of(got, want).mean() / 4)


def _constant(_: View, got: Array, want: Array) -> str:
    is_constant = got.min() == got.max() and (got[0] == 0 or want.min() < want.max())
    return f"all of them are {words.number(got[0])}" if is_constant and got.size > 1 else ""


def _in_step(view: View, got: Array, want: Array) -> str:
    factor, offset = got @ want / (want @ want), np.mean(got - want)
    if _fits(view, got, factor * want, want):
        return f"{factor:.5g} times the reference's values"
    if _fits(view, got, want + offset, want):
        return f"the reference's values {'plus' if offset > 0 else 'minus'} {abs(offset):.5g}"
    return ""


def _other_blocks(view: View, _got: Array, _want: Array) -> str:
    def name(launch: int, index: words.Index) -> str:
        if view.block is None:
            return f"output of {view.launch_name(launch)}"
        return f"block {words.index(index)}{view.of_launch(launch)}"

    return _elsewhere(view, view.block or view.shape, "block", name)


def _other_rows(view: View, _got: Array, _want: Array) -> str:
    def name(launch: int, index: words.Index) -> str:
        row = index[0] if len(index) == 2 else words.index(index[:-1])
        return f"row {row}{view.of_launch(launch)}"

    return _elsewhere(view, (*[1] * (len(view.shape) - 1), view.shape[-1]), "row", name)


def _elsewhere(
    view: View, piece: words.Index, noun: str, name: Callable[[int, words.Index], str]
) -> str:
    """Pieces that hold another's values, alone or on top of their own."""
    got, want, seen = (
        view.in_blocks(x, piece).reshape(-1, math.prod(piece))
        for x in (view.got, view.want, view.seen)
    )
    is_wrong = view.any_in_blocks(view.wrong, piece)
    all_wrong = np.flatnonzero(is_wrong).tolist()
    tried = all_wrong[:_MOST_PIECES_TRIED]

    def named(number: int) -> str:
        launch, *index = map(int, np.unravel_index(number, is_wrong.shape))
        return name(launch, tuple(index))

    for says, share, others in (
        ("is equal to the reference's", 0, want),
        ("is the reference's plus what the kernel gave for", 1, got),
    ):
        matches = ((i, _match(view, got[i], want[i], share, others, seen[i] & seen)) for i in tried)
        pairs = [f"{named(i)} {says} {named(j)}" for i, j in matches if j is not None and j != i]
        if len(pairs) == len(all_wrong) <= _MOST_EXAMPLES:
            return "\n".join(pairs)
        if 2 * len(pairs) >= len(tried):
            which = f"{'first ' * (len(tried) < len(all_wrong))}{len(tried)} wrong {noun}s"
            return "\n".join(
                [*pairs[:_MOST_EXAMPLES], f"that goes for {len(pairs)} of the {which}"]
            )
    return ""


def _match(
    view: View, got: Array, want: Array, share: int, others: Array, seen: Array
) -> int | None:
    """The first of `others` that gives `got` when it is added to `share` times `want`."""
    worst = np.argsort(errors_of(got, want))[-_LEAST_ELEMENTS:]
    near = view.difference.loosest.holds(got[worst], share * want[worst] + others[:, worst])
    for other in np.flatnonzero((near & seen[:, worst]).all(1))[:_MOST_PIECES_TRIED]:
        own, right, added = (x[seen[other]] for x in (got, want, others[other]))
        if np.ptp(added) > 0 and _fits(view, own, share * right + added, right):
            return int(other)
    return None


def _turned(view: View, got: Array, want: Array) -> str:
    """Blocks whose right values are transposed, or rolled along their rows."""
    block = view.block or view.shape
    own, right, wrong = (view.in_blocks(x, block) for x in (view.got, view.want, view.wrong))
    whose = "each block is" if view.block else "it is"

    def fits(guess: Array) -> bool:
        return _fits(view, own[wrong], guess[wrong], right[wrong])

    if len(block) > 1 and block[-1] == block[-2] and fits(right.swapaxes(-1, -2)):
        return f"{whose} the reference's, transposed"
    if fits(right[..., ::-1]):
        return f"{whose} the reference's, with each row reversed"
    *row, column = np.unravel_index(np.argmax(wrong), wrong.shape)
    nearest = np.argsort(errors_of(own[*row, column], right[*row]))[:_MOST_EXAMPLES]
    for shift in ((column - nearest + block[-1] // 2) % block[-1] - block[-1] // 2).tolist():
        if fits(np.roll(right, shift, -1)):
            return f"{whose} the reference's, rolled by {shift} along its rows"
    return ""


def _by_row(view: View, got: Array, want: Array) -> str:
    rows = view.wrong.any(-1)
    own, right, seen = view.got[rows], view.want[rows], view.seen[rows]
    if seen.sum(1).min() < _LEAST_ELEMENTS:
        return ""
    factors = (own * right).sum(1, keepdims=True) / (right * right).sum(1, keepdims=True)
    if not _fits(view, own[seen], (factors * right)[seen], right[seen]):
        return ""
    return (
        "each wrong row is the reference's times a factor of its own, "
        f"from {factors.min():.3g} to {factors.max():.3g}"
    )


def _reordered(view: View, got: Array, want: Array) -> str:
    # Two large samples of one distribution are close once they are sorted, so these must be equal.
    is_same = got.size > 1 and np.allclose(np.sort(got), np.sort(want), 1e-6, 0)
    is_rounding = view.difference.usual.holds(got, want).all()
    return "the reference's values, in another order" if is_same and not is_rounding else ""


def _rounded(view: View, got: Array, want: Array) -> str:
    return rounding_of(view.difference, got, want)


def rounding_of(difference: Difference, got: Array, want: Array) -> str:
    """The finest type whose rounding is about as large as the errors, if there is one."""
    types = {"f32": jnp.float32, "f16": jnp.float16, "bf16": jnp.bfloat16}
    if difference.dtype != jnp.float16:
        del types["f16"]
    sizes = np.fmax(np.nan_to_num(np.abs(want)), difference.typical)
    error = (errors_of(got, want) / sizes).max()
    for name, dtype in types.items() if is_float(difference.dtype) else ():
        if (units := error / epsilon(dtype)) <= _ROUNDINGS:
            return f"within {name}'s rounding ({units:.2g} units in its last place)"
    return ""
