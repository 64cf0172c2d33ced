"""Steers Hypothesis towards inputs like those that reached new code.

A strategy makes its value of a sequence of primitive choices, which a back end of Hypothesis
supplies. Ours repeats the choices of an input that ran something new, with a few of them changed.
Whatever it chooses, the value is one that the strategy allows.
"""

import contextlib
import contextvars
import dataclasses
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, HypothesisProvider

BACKEND = "pallas-sim"

_SHARE_OF_FRESH_INPUTS = 0.3


@dataclasses.dataclass(frozen=True)
class Choice:
    value: Any
    # For an integer, its bounds. For the others, all that the strategy asked of it.
    limits: Any


type Choices = list[Choice]


class Steering:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._seen: set[tuple[int, int]] = set()
        self._corpus: list[Choices] = []
        # The choices of the input that is being drawn.
        self.drawn: Choices = []
        # If this is set, the next input repeats it exactly.
        self.repeat: Choices | None = None

    @contextlib.contextmanager
    def in_charge(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def learn(self, choices: Choices, counts: Iterable[tuple[int, int]]) -> None:
        """A line or an arm is new if it has not yet run about as often: see `_rounded`."""
        features = {(point, _rounded(count)) for point, count in counts}
        if choices and not features <= self._seen:
            self._seen |= features
            self._corpus.append(choices)

    def plan(self) -> list[Choice | None]:
        """Where it has None, and after its end, choices are drawn afresh."""
        if self.repeat is not None:
            return list(self.repeat)
        if not self._corpus or self._random.random() < _SHARE_OF_FRESH_INPUTS:
            return []
        plan: list[Choice | None] = list(self._pick())
        self._mutate(plan)
        while plan and self._random.random() < 0.5:
            self._mutate(plan)
        return plan

    def _pick(self) -> Choices:
        """The latest inputs have had the fewest turns, and tend to reach furthest."""
        return self._corpus[-1 - int(len(self._corpus) * self._random.random() ** 3)]

    def _mutate(self, plan: list[Choice | None]) -> None:
        at = self._random.randrange(len(plan))
        span = slice(at, at + self._random.randint(1, 3))
        choice = plan[at]
        match self._random.choice(("redraw",) * 4 + ("nudge",) * 4 + ("drop", "double", "splice")):
            case "drop":
                del plan[span]
            case "double":
                plan[span] *= 2
            case "splice":
                plan[at:] = self._pick()[at:]
            case "nudge" if choice is not None and type(choice.value) is int:
                plan[at] = Choice(self._near(choice, plan), choice.limits)
            case _:
                plan[at] = None

    def _near(self, choice: Choice, plan: list[Choice | None]) -> int:
        """Kernels compare their integers with each other, and with multiples of powers of two."""
        value, step = choice.value, self._random.choice((-1, 1))
        others = [other.value for other in plan if other and type(other.value) is int]
        power = 1 << self._random.randint(0, abs(value).bit_length() + 1)
        bounds = [bound for bound in choice.limits if bound is not None]
        near = [value + step, value * 2, value // 2, self._random.choice(others)]
        return int(self._random.choice([*near, power + self._random.randint(-1, 1), *bounds]))


def _rounded(count: int) -> int:
    """A small count stays as it is, and a larger one goes up to a power of two."""
    return count if count <= 8 else 1 << (count - 1).bit_length()


_current = contextvars.ContextVar[Steering]("steering")


class _Provider(HypothesisProvider):
    """Hypothesis makes one for each input."""

    def __init__(self, conjecturedata: Any, /) -> None:
        super().__init__(conjecturedata)
        steering = _current.get()
        self._plan = iter(steering.plan())
        self._drawn = steering.drawn = []
        self._is_drawing = False

    def _choose(self, limits: Any, adapt: Callable[[Choice], Any], fresh: Callable[[], Any]) -> Any:
        """`adapt` gives None for a planned choice that does not fit here."""
        if self._is_drawing:  # Hypothesis makes some choices of others.
            return fresh()
        planned = next(self._plan, None)
        value = None if planned is None else adapt(planned)
        if value is None:
            self._is_drawing = True
            try:
                value = fresh()
            finally:
                self._is_drawing = False
        self._drawn.append(Choice(value, limits))
        return value

    def draw_integer(
        self, min_value: int | None = None, max_value: int | None = None, **hints: Any
    ) -> Any:
        def clamped(planned: Choice) -> int | None:
            if type(value := planned.value) is not int:
                return None
            value = value if min_value is None else max(value, min_value)
            return value if max_value is None else min(value, max_value)

        draw = super().draw_integer
        return self._choose(
            (min_value, max_value), clamped, lambda: draw(min_value, max_value, **hints)
        )

    def draw_boolean(self, p: float = 0.5) -> Any:
        def kept(planned: Choice) -> bool | None:
            return planned.value if type(planned.value) is bool and 0 < p < 1 else None

        draw = super().draw_boolean
        return self._choose(p, kept, lambda: draw(p))

    def _same_or_fresh(self, draw: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        limits = (draw.__name__, args, kwargs)
        return self._choose(
            limits,
            lambda planned: planned.value if planned.limits == limits else None,
            lambda: draw(*args, **kwargs),
        )

    def draw_float(self, *args: Any, **kwargs: Any) -> Any:
        return self._same_or_fresh(super().draw_float, *args, **kwargs)

    def draw_string(self, *args: Any, **kwargs: Any) -> Any:
        return self._same_or_fresh(super().draw_string, *args, **kwargs)

    def draw_bytes(self, *args: Any, **kwargs: Any) -> Any:
        return self._same_or_fresh(super().draw_bytes, *args, **kwargs)


AVAILABLE_PROVIDERS[BACKEND] = f"{__name__}._Provider"
