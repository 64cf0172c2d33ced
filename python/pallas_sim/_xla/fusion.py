"""Groups ops into the fusions that a TPU's XLA makes. Only what leaves a fusion touches memory.

- Elementwise ops and views join what uses them. With several users they are computed again in
  each, unless storing them moves fewer bytes.
- A matmul also takes the elementwise ops after it, but no fusion has two matmuls.
- A reduction's result is complete only at the end of its fusion. So a softmax takes three passes.
- A fusion can have several results, if they come from one pass over the same array.
"""

import dataclasses
import heapq

from pallas_sim._xla import matmuls
from pallas_sim._xla.device import Device
from pallas_sim._xla.graph import HOLDERS, MATMULS, ROOTS, UPDATES, VIEWS, Body, Op

# Counting an op's users stops here.
_MANY = 4
# XLA does not let a fusion grow without end.
_MOST_REPEATED_OPS = 40
_MOST_INPUTS = 64
_CHEAP = VIEWS | {"convert"}
_SHIFTS = VIEWS - {"broadcast_in_dim", "reshape", "transpose"}


@dataclasses.dataclass(eq=False)
class Fusion:
    """What the TensorCore runs in one go. It may also be a lone op, such as a kernel."""

    # The first one decides what kind it is.
    results: list[Op]
    # Each op, and each array that is read, with the share of its elements that is needed.
    ops: dict[Op, float]
    inputs: dict[Op, float]

    @property
    def root(self) -> Op:
        return self.results[0]

    @property
    def matmul(self) -> Op | None:
        return next((op for op in self.ops if op.name in MATMULS), None)


def fuse(body: Body, device: Device) -> list[Fusion]:
    """Each comes after those whose results it reads."""
    return _Fuser(body, device).run()


def _is_bitcast(op: Op) -> bool:
    return op.name in ("reshape", "broadcast_in_dim") and op.elements == op.operands[0].elements


class _Fuser:
    def __init__(self, body: Body, device: Device) -> None:
        self._body = body
        self._device = device
        self._users = body.users()
        self._order = {op: number for number, op in enumerate(body.ops)}
        self._stored = {op for op in body.ops if not op.is_fusible} | set(body.results)
        for op in body.ops:
            if op.name in UPDATES:
                self._stored.add(op.operands[0])
            elif not op.is_fusible and op.name not in ROOTS:
                self._stored.update(op.operands)
        self._leaving = set(body.results) | {op for op in self._stored if op.is_fusible}

    def run(self) -> list[Fusion]:
        self._add_epilogues()
        self._store_what_is_dear_to_repeat()
        fusions: list[Fusion] = []
        # For each array, the fusion that wrote it and the latest that read it.
        writer: dict[Op, int] = {}
        reader: dict[Op, int] = {}
        for op in filter(self._stored.__contains__, self._body.ops):
            fusion = self._fusion_of(op)
            number = self._pass_to_join(fusion, fusions, writer, reader)
            if number is None:
                number = len(fusions)
                fusions.append(fusion)
            else:
                host = fusions[number]
                host.results.append(op)
                host.ops |= fusion.ops
                host.inputs |= {x: s for x, s in fusion.inputs.items() if x not in host.results}
            writer[op] = number
            reader.update(dict.fromkeys(fusion.inputs, number))
        return fusions

    def _add_epilogues(self) -> None:
        """Later matmuls choose first, since an earlier one's result is there by then."""
        self._taken: set[Op] = set()
        for matmul in (op for op in reversed(self._body.ops) if op.name in MATMULS):
            chain, ends = self._epilogue_of(matmul)
            end = min(reversed(ends), key=lambda op: op.elements * op.bits)
            self._taken.update(chain[: chain.index(end) + 1])
            self._stored.discard(matmul)
            self._stored.add(end)

    def _epilogue_of(self, matmul: Op) -> tuple[list[Op], list[Op]]:
        """The ops that follow it, and those among them through which all of its uses go."""
        chain, ends = [], []
        waiting, seen = [self._order[matmul]], {matmul}
        while waiting:
            op = self._body.ops[heapq.heappop(waiting)]
            follows = op.is_fusible and op.elements == matmul.elements and op not in self._taken
            is_last = op.name == "reduce" and op not in self._taken and not waiting
            if not (op is matmul or follows or is_last):
                break
            chain.append(op)
            if not waiting:
                ends.append(op)
            if is_last or op in self._leaving or self._is_taken_whole(op):
                break
            for user in set(self._users[op]) - seen:
                seen.add(user)
                heapq.heappush(waiting, self._order[user])
        return chain, ends

    def _is_taken_whole(self, op: Op) -> bool:
        return any(not user.is_fusible and user.name not in ROOTS for user in self._users[op])

    def _store_what_is_dear_to_repeat(self) -> None:
        readers: dict[Op, set[Op]] = {}
        for op in reversed(self._body.ops):
            readers[op] = set()
            for user in self._users[op]:
                if len(readers[op]) < _MANY:
                    readers[op] |= (
                        {user} if user in self._stored or not user.is_fusible else readers[user]
                    )
        # For each op that is not stored: the arrays that it is computed from, and by how many ops.
        sources: dict[Op, dict[Op, float]] = {}
        length: dict[Op, int] = {}
        for op in self._body.ops:
            if op in self._stored or op in self._taken:
                continue
            sources[op] = {}
            for operand in op.operands:
                share = self._share_read(op, operand)
                for array, size in sources.get(
                    operand, {operand: self._device.size(operand)}
                ).items():
                    sources[op][array] = max(sources[op].get(array, 0), size * share)
            is_work = op.name not in _CHEAP and bool(op.operands) and op.value is None
            length[op] = is_work + max((length.get(x, 0) for x in op.operands), default=0)
            if self._is_better_stored(op, readers[op], sources[op], length[op]):
                self._stored.add(op)
                del sources[op], length[op]

    def _is_better_stored(
        self, op: Op, readers: set[Op], sources: dict[Op, float], length: int
    ) -> bool:
        if len(sources) > _MOST_INPUTS:
            return True
        read, size, count = sum(sources.values()), self._device.size(op), len(readers)
        if count > 1 and (length > _MOST_REPEATED_OPS or count * read > read + (count + 1) * size):
            return True
        for user in self._users[op] if sources else ():
            # Nothing fuses with a repeat, which is a broadcast and then a reshape that merges it.
            is_repeat = op.name == "broadcast_in_dim" and op.elements > op.operands[0].elements > 1
            if is_repeat and user.name == "reshape" and len(user.shape) < len(op.shape):
                return op.elements >= self._device.lanes**2
            # Users that want different elements of it would each compute it.
            if length and user.name in _SHIFTS and len(self._users[op]) > 1:
                return True
            # A broadcast would have it computed again for each copy, and a matmul for each window.
            if length and user.name == "broadcast_in_dim" and user.elements > op.elements > 1:
                return op.elements >= self._device.lanes**2
            if length > 1 and user.name in MATMULS and user.operands.index(op) < 2:
                return matmuls.passes_over(user, self._device)[user.operands.index(op)] > 1.5
        return False

    def _share_read(self, op: Op, operand: Op) -> float:
        """A slice reads whole tiles, and all that lies between its strides."""
        if op.name not in ("slice", "dynamic_slice") or operand is not op.operands[0]:
            return 1
        tiling = self._device.tiling_of(operand)
        strides = op.facts.get("strides", [1] * len(op.shape))
        spanned = tuple(n * (strides[d] if d in tiling else 1) for d, n in enumerate(op.shape))
        whole = self._device.padded_elements(operand.shape, tiling)
        return min(1, self._device.padded_elements(spanned, tiling) / max(1, whole))

    def _fusion_of(self, root: Op) -> Fusion:
        fusion = Fusion([root], {}, {})
        needed, waiting = {root: 1.0}, [-self._order[root]]
        while waiting:
            op = self._body.ops[-heapq.heappop(waiting)]
            if op is not root and op in self._stored:
                fusion.inputs[op] = needed[op]
                continue
            fusion.ops[op] = needed[op]
            for operand in dict.fromkeys(op.operands):
                if operand not in needed:
                    heapq.heappush(waiting, -self._order[operand])
                share, known = needed[op] * self._share_read(op, operand), needed.get(operand, 0)
                is_slice = op.name in ("slice", "dynamic_slice")
                needed[operand] = min(1, known + share) if is_slice else max(known, share)
        return fusion

    def _pass_to_join(
        self, fusion: Fusion, earlier: list[Fusion], writer: dict[Op, int], reader: dict[Op, int]
    ) -> int | None:
        """The earlier fusion that already has one of this one's whole inputs in its registers."""
        if not fusion.inputs or not _is_one_pass(fusion) or fusion.matmul or is_free(fusion):
            return None
        span = _span_of(fusion)
        shared = [x for x in fusion.inputs if x.elements == span]
        numbers = {known[x] for x in shared for known in (writer, reader) if x in known}
        for number in sorted(numbers):
            host = earlier[number]
            at_hand = host.results if host.matmul else [*host.results, *host.inputs]
            is_ready = all(
                writer[x] < number
                or x.name == "parameter"
                or (writer[x] == number and x.name != "reduce")
                for x in fusion.inputs
            )
            suits = _is_one_pass(host) and not is_free(host) and _span_of(host) == span
            may_join = not host.matmul or fusion.root.name == "reduce"
            if is_ready and suits and may_join and any(x in at_hand for x in shared):
                return number
        return None


def _is_one_pass(fusion: Fusion) -> bool:
    root = fusion.root
    return root.is_fusible or root.name == "reduce" or root.name in MATMULS


def _span_of(fusion: Fusion) -> int:
    """How many elements its pass goes over."""
    root = fusion.root
    return (root.operands[0] if root.name == "reduce" else root).elements


def is_free(fusion: Fusion) -> bool:
    """Whether it only gives a name to bytes that are there already."""
    if fusion.root.name in HOLDERS or fusion.root.name == "constant":
        return True
    return all(_is_bitcast(op) or _keeps_order(op) for op in fusion.ops)


def _keeps_order(op: Op) -> bool:
    """A transpose moves nothing if its result may keep the order that its operand has in memory."""
    if op.name != "transpose":
        return False
    array, order = op.operands[0], op.facts["permutation"]
    inside = array.tilings[0] if array.tilings else ()
    outside = [d for d in order if d not in inside and array.shape[d] > 1]
    return outside == sorted(outside)
