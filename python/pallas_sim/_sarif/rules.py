"""What a code-scanning service says of each kind of finding. docs/findings.md says more."""

from typing import Any, NamedTuple


class _Rule(NamedTuple):
    title: str
    description: str
    fix: str
    level: str = "error"


_RULES = {
    "race": _Rule(
        "Two accesses to the same memory are not ordered",
        "Two accesses overlap, at least one writes, and some schedule has both under way at once.",
        "Wait for the first access before the second starts. A wait on a DMA semaphore proves that "
        "a copy has finished only if it takes all that was sent to that semaphore.",
    ),
    "deadlock": _Rule(
        "A kernel never ends",
        "A core waits for more than its semaphore will ever hold, or a loop spins for ever.",
        "Match each wait with signals or copies of the same amount, on every path and device, and "
        "send before you wait for a core that is waiting too.",
    ),
    "semaphore-not-drained": _Rule(
        "A semaphore is not back at zero",
        "A semaphore still holds a count when its kernel, its program or the run ends. A later "
        "wait can take that count, and return too early.",
        "Wait for every signal and every copy, including those of a loop's last round.",
    ),
    "dma-in-flight": _Rule(
        "A copy can outlast its buffer",
        "A copy may still be under way when its kernel or scope ends and its memory is reused.",
        "Wait for the copy before the end of the kernel, or of the `run_scoped` of its buffer.",
    ),
    "out-of-bounds": _Rule(
        "An index is out of range",
        "An index, a slice, a block or a device id lies outside its array or its mesh.",
        "Clamp the index, or skip the access with `pl.when`. Look at the first and the last step.",
    ),
    "uninitialized-read": _Rule(
        "Undefined data is used",
        "Data that nothing has written reaches a result, or decides a branch, an address or a "
        "count. Scratch, outputs, `jnp.empty` and a last block's padding start undefined.",
        "Write the buffer first, or discard the undefined part with `jnp.where`. Multiplying it by "
        "zero does not discard it.",
    ),
    "output-revisited": _Rule(
        "The grid returns to an output block",
        "A pipeline writes an output block back when its index changes, and never reads it again. "
        "A later visit therefore does not see what the earlier one wrote.",
        "Order the grid so that all steps of one output block follow each other.",
    ),
    "missing-barrier": _Rule(
        "A device is touched before it has entered the kernel",
        "A remote copy or signal may arrive before its target's buffers and semaphores exist.",
        "Have the target signal the sender's barrier semaphore, and wait for that signal first.",
    ),
    "memory-exceeded": _Rule(
        "A kernel's buffers do not fit",
        "The buffers need more than the memory has, with their padding and pipelining.",
        "Use smaller blocks or less scratch, avoid short last dimensions, which are padded, or "
        "raise `vmem_limit_bytes`.",
    ),
    "check-failed": _Rule(
        "A kernel's own claim is false",
        "A `pl.debug_check`, a `pl.multiple_of` or a `pltpu.annotate` does not hold.",
        "Correct the value or the claim. The compiler relies on the last two without a check.",
    ),
    "invalid-kernel": _Rule(
        "The kernel breaks a rule of the TPU's compiler or of JAX",
        "JAX lowers the kernel, but the TPU's compiler would refuse it, or a chip need not run it "
        "as it is written.",
        "Change the op that the message names, so that it keeps the rule.",
    ),
    "false-independence": _Rule(
        "Iterations that were declared independent are not",
        "A step of a `parallel` grid axis, or of a `parallel_loop`, depends on another.",
        "Declare the axis `arbitrary`, use `pl.loop`, or give each iteration its own state.",
    ),
    "numeric": _Rule(
        "An op loses its value",
        "An op makes a NaN that reaches an output. Under `--numerics` it may also overflow, wrap "
        "around, lose a sum, or give another value on a chip.",
        "Guard the op with `jnp.where`, rescale its operands, or compute in a wider type.",
        "warning",
    ),
    "schedule-dependent": _Rule(
        "Results depend on the schedule",
        "A launch gives different results under two schedules that a chip could both take.",
        "Order the accesses or the polls that decide the result, or allow the finding.",
        "warning",
    ),
    "not-simulated": _Rule(
        "The kernel was not checked",
        "The kernel uses an op, a type or a size that pallas-sim does not simulate.",
        "This is no fault of the kernel. Try a newer pallas-sim, or report the message to it.",
    ),
    "interrupted": _Rule(
        "The run was stopped",
        "The run was stopped inside a kernel. The locations show where each core stood.",
        "If the job ran out of time, give it more, or use smaller inputs.",
    ),
}


def of(kind: str) -> dict[str, Any]:
    rule = _RULES[kind]
    advice = f"{rule.description}\n\n{rule.fix}"
    return {
        "id": kind,
        "name": kind.title().replace("-", ""),
        "shortDescription": {"text": rule.title},
        "fullDescription": {"text": rule.description},
        "help": {"text": advice, "markdown": advice},
        "defaultConfiguration": {"level": rule.level},
    }
