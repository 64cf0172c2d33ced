"""Lets another thread run a program as this one would."""

from collections.abc import Callable

from jax._src import config


def with_own_options[T](function: Callable[[], T]) -> Callable[[], T]:
    """Options such as `jax.enable_x64` are set for one thread, and `function` gets this one's."""
    states = [s for s in config.config._value_holders.values() if isinstance(s, config.State)]
    own = [(state, state.get_local()) for state in states]

    def run() -> T:
        for state, value in own:
            state.set_local(value)
        return function()

    return run
