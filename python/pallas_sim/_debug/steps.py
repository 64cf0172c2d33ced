"""How far `step`, `next` and their kin go."""

import dataclasses
from collections.abc import Callable

from pallas_sim._debug import native
from pallas_sim._debug.kernels import Kernel, Statement


@dataclasses.dataclass(frozen=True)
class Step:
    # None means whichever comes first.
    core: native.CoreId | None
    stops_at: Callable[[Statement], bool]

    def statements(self, kernel: Kernel) -> list[int]:
        return [statement.index for statement in kernel.statements if self.stops_at(statement)]


def into(core: native.CoreId | None, _: Statement | None = None) -> Step:
    return Step(core, lambda _: True)


def over(core: native.CoreId | None, here: Statement | None) -> Step:
    return Step(core, lambda there: here is None or there.level <= here.level)


def out(core: native.CoreId | None, here: Statement | None) -> Step:
    if here is None or here.is_return:
        return Step(core, lambda there: here is None or there.depth < here.depth)
    return Step(core, lambda there: there.depth < here.depth + there.is_return)


def until(core: native.CoreId | None, here: Statement | None, line: int | None) -> Step:
    if here is None:
        return into(core)
    least = here.line + 1 if line is None else line

    def stops_at(there: Statement) -> bool:
        has_left = there.level < here.level + (there.is_return and there.caller is None)
        return has_left or (there.level == here.level and there.line >= least)

    return Step(core, stops_at)


TO_END = Step(None, lambda _: False)
