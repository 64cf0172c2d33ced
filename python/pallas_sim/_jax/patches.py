"""Changes to other people's objects that can all be undone."""

import contextlib
import functools
from collections.abc import Callable, MutableMapping
from typing import Any


class Patches:
    def __init__(self) -> None:
        self._undo = contextlib.ExitStack()

    def set(self, owner: object, name: str, value: object) -> None:
        """Sets an attribute of a module or a class, which need not have it yet."""
        if name in vars(owner):
            self._undo.callback(setattr, owner, name, vars(owner)[name])
        else:
            self._undo.callback(delattr, owner, name)
        setattr(owner, name, value)

    def wrap(self, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
        """Replaces a function with `wrapper`, which gets the original as its first argument."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        self.set(owner, name, wrapped)

    def set_item(self, table: MutableMapping[Any, Any], key: object, value: object) -> None:
        if key in table:
            self._undo.callback(table.__setitem__, key, table[key])
        else:
            self._undo.callback(table.pop, key, None)
        table[key] = value

    def prepend(self, items: list[Any], item: object) -> None:
        items.insert(0, item)

        @self._undo.callback
        def remove() -> None:
            if item in items:
                items.remove(item)

    def on_undo(self, action: Callable[..., object], *args: object) -> None:
        self._undo.callback(action, *args)

    def undo(self) -> None:
        self._undo.close()
