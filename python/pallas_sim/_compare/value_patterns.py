"""How a view's wrong values follow from the right ones."""

import math
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np

from pallas_sim._compare import words
from pallas_sim._compare.differences import Array, Difference, epsilon, errors_of, is_float
from pallas_sim._compare.views import View

# Fewer elements than this fit a pattern by chance.
_LEAST_ELEMENTS = 4
_MOST_BLOCKS_TRIED = 32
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
    tests = (_constant, _elsewhere, _in_step, _turned, _by_row, _reordered, _rounded)
    with np.errstate(all="ignore"):
        if found := next(filter(None, (test(view, got, want) for test in tests)), ""):
            yield found


def _fits(view: View, got: Array, guess: Array, want: Array) -> bool:
    """Whether the guess is right, and far nearer than the reference is."""
    tolerance = view.difference.tolerance | view.difference.usual
    if got.size < _LEAST_ELEMENTS or not tolerance.holds(got, guess).all():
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


def _elsewhere(view: View, _got: Array, _want: Array) -> str:
    """Blocks or rows that are right, but for another place."""
    units = {
        "block": view.block or view.shape,
        "row": (*[1] * (len(view.shape) - 1), view.shape[-1]),
    }
    for noun, block in units.items():
        size = math.prod(block)
        got, want, wrong, seen = (
            view.in_blocks(x, block).reshape(-1, size)
            for x in (view.got, view.want, view.wrong, view.seen)
        )
        grid = view.any_in_blocks(view.wrong, block).shape
        all_wrong = np.flatnonzero(wrong.any(1))
        tried = all_wrong[:_MOST_BLOCKS_TRIED]

        def name(number: int, noun: str = noun, grid: words.Index = grid) -> str:
            launch, *index = map(int, np.unravel_index(number, grid))
            index = index[:-1] if noun == "row" else index
            if noun == "block" and view.block is None:
                return f"output of {view.launch_name(launch)}"
            of = f" of {view.launch_name(launch)}" if view.launch_name(launch) else ""
            return f"{noun} {index[0] if noun == 'row' and len(index) == 1 else words.index(index)}{of}"

        for says, base, others in (
            ("is equal to the reference's", np.zeros_like(want), want),
            ("is the reference's plus what the kernel gave for", want, got),
        ):
            pairs = []
            for own in tried:
                other = _match(view, got[own], base[own], others, want[own], seen[own] & seen)
                if other is not None and other != own:
                    pairs.append(f"{name(own)} {says} {name(other)}")
            if 2 * len(pairs) >= len(tried):
                checked = "" if len(tried) == len(all_wrong) else "first "
                rest = f"that goes for {len(pairs)} of the {checked}{len(tried)} wrong {noun}s"
                is_all = len(pairs) == len(all_wrong) <= _MOST_EXAMPLES
                return "\n".join(pairs if is_all else [*pairs[:_MOST_EXAMPLES], rest])
    return ""


def _match(
    view: View, got: Array, base: Array, others: Array, want: Array, seen: Array
) -> int | None:
    """The first of `others` that gives `got` when it is added to `base`."""
    tolerance = view.difference.tolerance | view.difference.usual
    worst = np.argsort(errors_of(got, want))[-_LEAST_ELEMENTS:]
    near = tolerance.holds(got[worst], base[worst] + others[:, worst]) & seen[:, worst]
    for other in np.flatnonzero(near.all(1))[:_MOST_BLOCKS_TRIED]:
        both = seen[other]
        is_varied = np.ptp(others[other][both]) > 0
        if is_varied and _fits(view, got[both], (base + others[other])[both], want[both]):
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
