"""Runs the programs that have kernels in them.

Such a program has ended when its call returns. So launches keep their order from one program to the
next, and a finding is raised where the program was called, whether or not its result is ever read.

JAX's C++ dispatch cannot do that. It does not wait for a program's end, and where it is made to, it
turns an error into a ValueError. So these programs are called from Python.
"""

import contextlib
import traceback
from collections.abc import Callable
from typing import Any

import jax
from jax._src import dispatch

from pallas_sim._jax import compile_errors, loaded_copies, other_thread, plans
from pallas_sim._jax.target import Program, Target, current, targets


def _owner(callable_: Any) -> Target | None:
    return next((t for t in targets if id(callable_.xla_executable) in t.programs), None)


def prepare(original: Callable[..., None], callable_: Any, *args: Any, **kwargs: Any) -> None:
    original(callable_, *args, **kwargs)
    loaded_copies.adopt_if_copy(current(), callable_.xla_executable)
    if _owner(callable_) is not None:
        # JAX then calls the executable from Python, and keeps a token for the program's end.
        callable_.has_unordered_effects = True


def execute(original: Callable[..., Any], callable_: Any, *args: Any) -> Any:
    target = _owner(callable_)
    if target is None:
        return original(callable_, *args)
    target.require_usable()
    program = target.programs[id(callable_.xla_executable)]

    def run() -> Any:
        results = original(callable_, *args)
        dispatch.runtime_tokens.block_until_ready()
        return results

    def run_to_end() -> Any:
        try:
            return (_on_several if len(program.devices) > 1 else _on_one)(target, program, run)
        finally:
            dispatch.runtime_tokens.clear()

    with target.around_program():
        if target.attend is not None:
            return target.attend(other_thread.with_own_options(run_to_end))
        return run_to_end()


def _on_one(target: Target, program: Program, run: Callable[[], Any]) -> Any:
    try:
        with plans.running(target, program):
            return run()
    except jax.errors.JaxRuntimeError as error:
        if kinds := target.session.take_kinds(program.calls):
            raise compile_errors.error_for(target, str(error), kinds) from None
        raise


def _on_several(target: Target, program: Program, run: Callable[[], Any]) -> Any:
    """The engine holds the program's errors until all its devices have left it."""
    session = target.session
    with target.slice_lock, plans.running(target, program):
        announced = program.devices if program.has_waypoints else []
        session.begin_program(announced, program.has_hidden_collectives)
        try:
            results = run()
        except BaseException as error:
            _abandon(target, error)
            session.end_program(True)
            raise
        finally:
            failures, program.callback_errors[:] = list(program.callback_errors), []
        text, kinds = session.end_program(bool(failures))
        if text:
            raise compile_errors.error_for(target, f"INTERNAL: {text}", kinds)
        if failures:
            text = "".join(traceback.format_exception(failures[0]))
            raise jax.errors.JaxRuntimeError(
                f"INTERNAL: CpuCallback error calling callback: {text}"
            )
    return results


def _abandon(target: Target, error: BaseException) -> None:
    """The devices are still running, and must be gone before the next program begins."""
    if isinstance(error, KeyboardInterrupt):
        # Nobody wants to wait for them, so no program may follow.
        target.session.interrupt()
        return
    target.session.stop_program()
    for token in dispatch.runtime_tokens.output_runtime_tokens.values():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            token.block_until_ready()
