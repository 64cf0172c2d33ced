"""Orders work so that the TensorCore has something to do while other units have."""

from collections.abc import Mapping, Sequence, Set


def order[T](needs: Mapping[T, Sequence[T]], beside: Set[T], follows: Mapping[T, T]) -> list[T]:
    """Starts what runs `beside` the TensorCore early, and waits for it late, as XLA does.

    `needs` has each task after those whose results it needs. A task also stays after the one that
    it `follows`, but does not wait for that one's end.
    """
    earlier = {
        task: [*own, follows[task]] if task in follows else own for task, own in needs.items()
    }
    # How many waits for another unit lie before each task.
    stage: dict[T, int] = {}
    for task, own in needs.items():
        stages = (stage[x] + (x in beside and x in own) for x in earlier[task])
        stage[task] = max(stages, default=0)
    urgent = set(beside)
    for task in reversed(stage):
        if task in urgent:
            urgent.update(x for x in earlier[task] if stage[x] == stage[task])
    return sorted(stage, key=lambda task: (stage[task], task not in urgent))


def with_company[T](needs: Mapping[T, Sequence[T]], beside: Set[T]) -> set[T]:
    """Those of `beside` that some other task neither comes before nor waits for."""
    # Each task has a bit, and gets those of all that it waits for.
    bits = {task: 1 << number for number, task in enumerate(needs)}
    before, after = dict(bits), dict(bits)
    for task, own in needs.items():
        for need in own:
            before[task] |= before[need]
    for task in reversed(bits):
        for need in needs[task]:
            after[need] |= after[task]
    return {task for task in beside if (before[task] | after[task]).bit_count() < len(bits)}
