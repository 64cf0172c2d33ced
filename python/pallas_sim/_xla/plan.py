"""Turns a program into the steps that the engine times it by; see runtime/plans/plan.h."""

import dataclasses
import itertools
import os
from typing import Any

from pallas_sim._xla import collectives, costs, fusion, layouts, memory, overlap
from pallas_sim._xla.device import Device
from pallas_sim._xla.graph import COLLECTIVES, CONTAINERS, VIEWS, Body, Op

type Step = dict[str, Any]

# For the test and the jump at the end of a trip, or at the start of a branch. It is assumed.
_CONTROL_CYCLES = 200
_SUMMED = ("count", "cycles", "flops", "hbm_bytes")
_MOST_CYCLES = 1 << 52
# A smaller operand makes little difference to a kernel, wherever it lies.
_LEAST_NOTED = 1 << 16
_NAMES = {"dot_general": "matmul"}
_UNTELLING = VIEWS | {"constant", "convert", "iota"}


@dataclasses.dataclass(eq=False)
class _Task:
    steps: list[Step]
    needs: list["_Task"]
    # Whether it can run beside the TensorCore, and whether it keeps its order among its like.
    is_beside: bool = False
    has_kernels: bool = False


def make(program: Body, device: Device) -> dict[str, Any]:
    """It changes the program's ops. The caller adds the plan's devices and calls."""
    planner = _Planner(device)
    steps, placement = planner.sequence(layouts.assign(program, device, is_program=True))
    file, line = placement.peak_op.place() if placement.peak_op else ("", 0)
    peak = {"bytes": min(round(placement.peak_bytes), 1 << 62), "file": file, "line": line}
    on_chip = {place: sorted(numbers) for place, numbers in planner.operands_on_chip.items()}
    return {"steps": steps, "notes": sorted(planner.notes), "peak_hbm": peak, "on_chip": on_chip}


def _step(name: str, op: Op, cost: costs.Cost) -> Step:
    facts = {**dataclasses.asdict(cost), "cycles": min(round(cost.cycles), _MOST_CYCLES)}
    return {"name": name, **_source(op), "count": 1, **facts}


def _source(op: Op) -> Step:
    file, line = op.place()
    return {"file": file, "line": line, "names": op.names()}


def _where(op: Op) -> str:
    file, line = op.place()
    return f" at {os.path.basename(file)}:{line}" if file else ""


def _named(group: fusion.Fusion) -> tuple[str, Op]:
    """Returns the name of a fusion, and the op whose line it has."""
    telling = [op for op in group.ops if op.name not in _UNTELLING and op.value is None]
    unfusible = [op for op in group.results if not op.is_fusible]
    lead = group.matmul or next(iter(unfusible + telling), group.root)
    name = lead.facts.get("name") or _NAMES.get(lead.name, lead.name)
    if lead.facts.get("turns"):
        name = "layout copy"
    return f"{name} fusion" if len(telling) > 1 else name, lead


class _Planner:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.notes: set[str] = set()
        # By a kernel's place, the operands that all of its calls find in VMEM.
        self.operands_on_chip: dict[int, set[int]] = {}

    def sequence(self, body: Body) -> tuple[list[Step], memory.Placement]:
        fusions = fusion.fuse(body, self._device)
        inner = {
            op: [self.sequence(one) for one in op.bodies]
            for op in body.ops
            if op.name in CONTAINERS
        }
        peaks = {op: max(p.peak_bytes for _, p in parts) for op, parts in inner.items()}
        placement = memory.place(fusions, body.results, peaks, self._device)
        tasks = []
        # For each array, the tasks that it has to wait for.
        makers: dict[Op, list[_Task]] = {}
        for group in fusions:
            root = group.root
            needs = list(dict.fromkeys(task for x in group.inputs for task in makers.get(x, ())))
            if root.name == "kernel":
                step = {"kernel": root.facts["place"], **_source(root)}
                self._note_operands(root, placement.operands_on_chip[root])
                if size := placement.fetched_bytes[root]:
                    cost = costs.Cost(size / self._device.hbm_bytes_per_cycle, "HBM", 0, size)
                    needs = [_Task([_step("fetch into VMEM", root, cost)], needs)]
                    tasks += needs
                tasks.append(_Task([step], needs, root.facts["is_sparse"], has_kernels=True))
            elif root.name in CONTAINERS:
                steps = self._container(root, [steps for steps, _ in inner[root]])
                has_kernels = any(one.has_kernels for one in root.bodies)
                tasks.append(_Task(steps, needs, has_kernels=has_kernels))
            elif fusion.is_free(group):
                makers |= dict.fromkeys(group.results, needs)
                continue
            else:
                tasks.append(self._task_of(group, needs, placement))
            makers |= {result: [tasks[-1]] for result in group.results}
        return _steps_of(tasks), placement

    def _note_operands(self, kernel: Op, on_chip: set[int]) -> None:
        common = self.operands_on_chip.setdefault(kernel.facts["place"], on_chip)
        common &= on_chip
        if any(kernel.operands[number].elements >= _LEAST_NOTED for number in common):
            self.notes.add(
                f"the kernel{_where(kernel)} reads some operands from VMEM, "
                "where XLA is taken to put them while its own ops run"
            )

    def _task_of(self, group: fusion.Fusion, needs: list[_Task], where: memory.Placement) -> _Task:
        root = group.root
        if root.name == "unknown":
            self.notes.add(f"`{root.facts['name']}`{_where(root)} counts only by its bytes")
        step = _step(*_named(group), costs.cost_of(group, where.on_chip, self._device))
        is_beside = root.name in COLLECTIVES and collectives.runs_beside(root, self._device)
        return _Task([step], needs, is_beside)

    def _container(self, op: Op, parts: list[list[Step]]) -> list[Step]:
        has_kernels = any(body.has_kernels for body in op.bodies)
        control = _step(op.name, op, costs.Cost(_CONTROL_CYCLES, "its fixed cost"))
        if op.name == "case":
            arms = sorted(parts, key=_cycles_of, reverse=True)
            without_kernels = [body for body in op.bodies if not body.has_kernels]
            if len(without_kernels) > 1 and _cycles_of(arms[0]) > _cycles_of(arms[-1]):
                self.notes.add(f"the branch{_where(op)} counts with its dearest arm")
            return [control, {"arms": arms}] if has_kernels else [control, *arms[0]]
        test, body = parts
        trips = op.facts["trips"]
        trip = [*body, *_moved(test, len(body)), control]
        if trips == 0:
            return test
        if has_kernels:
            return [*test, {"loop": trip} | ({} if trips is None else {"trips": trips})]
        if trips is None:
            self.notes.add(f"the loop{_where(op)} counts as one trip: its values decide how many")
        return [
            step | {key: min(step[key] * (trips or 1), _MOST_CYCLES) for key in _SUMMED}
            for step in trip
        ]


def _cycles_of(steps: list[Step]) -> float:
    return sum(step.get("cycles", 0) for step in steps)


def _moved(steps: list[Step], offset: int) -> list[Step]:
    return [
        step | {"after": [offset + i for i in step["after"]]} if "after" in step else step
        for step in steps
    ]


def _steps_of(tasks: list[_Task]) -> list[Step]:
    needs = {task: task.needs for task in tasks}
    if overlapping := {task for task in tasks if task.is_beside}:
        overlapping = overlap.with_company(needs, overlapping)
        # Kernels keep their order, since the host launches them in it.
        pairs = itertools.pairwise(task for task in tasks if task.has_kernels)
        tasks = overlap.order(needs, overlapping, {later: first for first, later in pairs})
    steps: list[Step] = []
    last_step: dict[_Task, int] = {}
    for task in tasks:
        is_beside = task in overlapping
        after = [last_step[x] for x in task.needs if is_beside or x in overlapping]
        own = _moved(task.steps, len(steps))
        # A task of several steps is a loop or a branch, which starts and ends as a whole.
        for number, step in enumerate(own):
            if is_beside or step.get("beside"):
                before = [len(steps) - 1] if steps and not is_beside and not step["after"] else []
                step = step | {"beside": True, "after": [*step.get("after", ()), *after, *before]}
            elif after and number == 0:
                step = step | {"after": after}
            steps.append(step)
        last_step[task] = len(steps) - 1
    return steps
