"""What the names in a user's expression stand for, where one core has stopped."""

import ast
import builtins
import contextlib
import dataclasses
import functools
import importlib
import os
import sys
import types
from typing import Any

import numpy as np

from pallas_sim._debug import arrays, native
from pallas_sim._debug.errors import Refusal, Unavailable
from pallas_sim._debug.held import Held, map_parts, transform
from pallas_sim._debug.kernels import Statement
from pallas_sim._debug.places import Place
from pallas_sim._debug.source import Function, Sources
from pallas_sim._jax.target import targets

CORE_KINDS = ("tensor", "scalar", "vector")


@dataclasses.dataclass(frozen=True)
class _NotKept:
    kind: str

    def __repr__(self) -> str:
        return f"<{self.kind}, which existed only while the kernel was traced>"


class Scope:
    """`frame` counts callers from the core's innermost function."""

    def __init__(
        self,
        sources: Sources,
        own: dict[str, Any],
        place: Place | None = None,
        core: native.CoreId | None = None,
        frame: int = 0,
    ) -> None:
        self._sources = sources
        # What the user has assigned at the prompt.
        self._own = own
        self.place = place
        self.core = place.core(core) if place is not None and core is not None else None
        innermost = place.statement_of(self.core) if place and self.core else None
        self.stack = list(innermost.stack())[frame:] if innermost else []
        self.buffers_read: list[native.Buffer] = []

    @property
    def statement(self) -> Statement | None:
        return self.stack[0] if self.stack else None

    def evaluate(self, expression: str | types.CodeType) -> Any:
        return _Names(self).run(expression)

    def execute(self, text: str) -> Any:
        """Runs an expression or a statement. The first gives its value."""
        try:
            return self.evaluate(compile(text, "<prompt>", "eval"))
        except SyntaxError:
            code = compile(text, "<prompt>", "exec")
        names = _Names(self)
        names.run(code)
        assigned = {name: value for name, value in names.items() if name != "__builtins__"}
        if taken := [name for name in assigned if name in self.names()]:
            raise Refusal(
                f"`{taken[0]}` is the kernel's, and the debugger changes nothing in a run"
            )
        self._own.update(assigned)
        return None

    def locate(self, expression: str) -> Held:
        """The ref or the value that an expression names, with its indices."""
        found = self._locate(ast.parse(expression.strip(), mode="eval").body)
        if not isinstance(found, Held):
            raise Refusal(f"`{expression.strip()}` is no ref or value of the kernel, nor a part")
        return found

    def _locate(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return self.find(name)
            case ast.Subscript(value=whole, slice=index):
                in_brackets = ast.Subscript(ast.Name("__index", ast.Load()), index, ast.Load())
                tree = ast.fix_missing_locations(ast.Expression(in_brackets))
                code = compile(tree, "<prompt>", "eval")
                return self._locate(whole)[_Names(self, {"__index": np.s_}).run(code)]
            case ast.Attribute(value=whole, attr=field):
                owner = self._locate(whole)
                return owner if isinstance(owner, Held) and field == "at" else getattr(owner, field)
        return None

    def names(self) -> list[str]:
        """The function's variables, or outside the author's lines the kernel's refs."""
        if self.statement is not None and self.statement.locals is not None:
            return [name for name in self.statement.locals if name != "_"]
        return list(self._refs)

    def data_refs(self) -> list[str]:
        return [name for name, ref in self._refs.items() if not ref.is_semaphore]

    def parameters(self) -> list[str]:
        function = self.function()
        return [name for name in self.names() if function is None or name in function.parameters]

    def function(self) -> Function | None:
        if (at := self.statement) is None:
            return None
        around = self._sources[at.file].functions_at(at.line)
        return next((one for one in around if one.first_line == at.defined_at), None)

    def find(self, name: str) -> Any:
        """Gives a `Held` for each ref and value in it. Raises KeyError for an unknown name."""
        facts = self.facts()
        # Many programs have a `grid` of their own, which is its size.
        if name == "grid" and name in facts:
            return facts[name]
        for statement in self.stack:
            if name in (statement.locals or ()):
                return self._decode(name, (statement.locals or {})[name], statement)
            if statement is self.statement and name not in self._own:
                self._refuse_if_later(name, statement)
        for names in (self._own, facts, self._refs, *(s.globals for s in self.stack)):
            if name in names:
                return names[name]
        for names in (self._module(), {"np": np, "refs": self._refs}, vars(builtins)):
            if name in names:
                return names[name]
        if name == "whole":
            return types.SimpleNamespace(**self._arrays)
        self._refuse_if_elsewhere(name)
        raise KeyError(name)

    def _refuse_if_elsewhere(self, name: str) -> None:
        statements = self.place.kernel_of(self.core).statements if self.place and self.core else []
        owner = next((one for one in statements if name in (one.locals or ())), None)
        if owner is not None:
            is_later = self.statement is not None and owner.index > self.statement.index
            state = "is not computed yet" if is_later else "is gone"
            raise Unavailable(f"`{name}` {state}: it has a value at {owner.place}")

    def _refuse_if_later(self, name: str, statement: Statement) -> None:
        function = self.function()
        if function is None or name not in (*function.assignments, *function.parameters):
            return
        if statement.locals is None:
            if name not in self._refs:
                raise Unavailable(
                    f"`{name}` is not in the IR: this kernel was lowered without the debugger's "
                    "notes, so only its refs have names"
                )
            return
        later = [line for line in function.assignments.get(name, ()) if line >= statement.line]
        where = f"line {min(later)} assigns it" if later else "no line that has run assigns it"
        raise Unavailable(f"`{name}` is not computed yet: {where}")

    def facts(self) -> dict[str, Any]:
        if self.place is None or self.core is None:
            return {}
        id = self.core.id
        return {
            "grid": self.place.grid_of(self.core),
            "device": id.device,
            "core": id.core,
            "subcore": id.subcore,
            "core_kind": CORE_KINDS[id.kind],
            "cycle": self.core.cycle,
        }

    @functools.cached_property
    def _named_refs(self) -> list[native.NamedRef]:
        return self.place.cursor.refs(self.core.id) if self.place and self.core else []

    def _hold(self, name: str, ref: native.Ref) -> Held:
        assert self.place is not None
        episode = self.place.episode
        return Held(name, ref, episode.type_of(ref.buffer), episode.shape_of(ref.buffer))

    @functools.cached_property
    def _arrays(self) -> dict[str, Held]:
        """For a pipeline's ref, the array that its blocks are of."""
        pairs = [(one.ref.buffer.name, one.array or one.ref) for one in self._named_refs]
        return {name: self._hold(name, ref) for name, ref in reversed(pairs)}

    @functools.cached_property
    def _refs(self) -> dict[str, Held]:
        refs: dict[str, Held] = {}
        # A core that has ended has no blocks any more.
        has_blocks = self.core is not None and not (self.core.has_ended or self.core.only_launches)
        for one in self._named_refs:
            name = one.ref.buffer.name
            refs.setdefault(name, self._hold(name, one.ref) if has_blocks else self._arrays[name])
        return refs

    def _module(self) -> dict[str, Any]:
        if self.statement is not None and (module := _module_of(self.statement.file)):
            return vars(module)
        main = vars(sys.modules["__main__"])
        return {} if (main.get("__package__") or "").startswith("pallas_sim") else main

    def _decode(self, name: str, described: Any, statement: Statement) -> Any:
        if not isinstance(described, dict):
            return described
        [(form, content)] = described.items()

        def part(described: Any, step: str = "") -> Any:
            return self._decode(name + step, described, statement)

        def index(described: Any) -> Any:
            return self.read(part(described))

        match form, content:
            case "traced", [label, dtype, shape]:
                return self._traced(name, statement, label, dtype, tuple(shape))
            case "array", [data, dtype, shape]:
                flat = np.frombuffer(bytes.fromhex(data), arrays.dtype_named(dtype))
                return flat.reshape(shape)[()]
            case "dtype", _:
                return arrays.dtype_named(content)
            case "span", _:
                try:
                    start, size, stride = map(int, map(index, content))
                except np.ma.MaskError:
                    raise Unavailable(f"`{name}` has undefined bounds") from None
                return slice(start, start + size * stride, None if stride == 1 else stride)
            case "slice", _:
                return slice(*map(index, content))
            case "part", [whole, *steps] if isinstance(held := part(whole), Held):
                assert self.place is not None
                for step in steps:
                    held = transform(self.place.cursor, held, step, index)
                return held
            case "tuple" | "list", _:
                parts = [part(one, f"[{number}]") for number, one in enumerate(content)]
                return tuple(parts) if form == "tuple" else parts
            case "dict", _:
                return {key: part(one, f"[{key!r}]") for key, one in content}
            case "fields", _:
                return types.SimpleNamespace(**{key: part(one, f".{key}") for key, one in content})
        return _NotKept(str(content))

    def _traced(
        self, name: str, statement: Statement, label: int, dtype: str, shape: tuple[int, ...]
    ) -> Held:
        assert self.place is not None and self.core is not None
        held = self.place.cursor.variable(self.core.id, statement.index, label)
        if held is None and name in self._refs:
            # The kernel has closed over a ref from outside.
            held = self._refs[name].held
        if isinstance(held, native.Ref) and np.prod(held.shape) != np.prod(shape):
            shape = tuple(held.shape)
        return Held(name, held, dtype, shape, (statement.index, label))

    def read_whole(self, held: Held) -> Any:
        assert self.place is not None
        value = held.require()
        if isinstance(value, int):
            return np.asarray(value).astype(arrays.dtype_named(held.dtype))[()]
        if isinstance(value, native.Ref):
            self.buffers_read.append(value.buffer)
            try:
                value = self.place.cursor.read(value)
            except ValueError as error:
                raise Unavailable(str(error)) from None
        return arrays.to_array(value, held.dtype, held.shape)

    def read(self, found: Any) -> Any:
        """Puts an array in the place of each `Held`."""
        if isinstance(found, Held):
            return found.narrow(self.read_whole(found))
        return map_parts(found, self._read_part)

    def _read_part(self, part: Any) -> Any:
        try:
            return self.read(part)
        except Unavailable as error:
            return _Missing(str(error))


class _Missing(str):
    """Stands for a part of a container, so that the other parts can still be seen."""

    def __repr__(self) -> str:
        return f"<{self}>"


class _Names(dict[str, Any]):
    """The globals of an expression. It reads only the arrays that the expression names."""

    def __init__(self, scope: Scope, given: dict[str, Any] | None = None) -> None:
        super().__init__(given or {})
        self._read = functools.cache(lambda name: scope.read(scope.find(name)))

    def __missing__(self, name: str) -> Any:
        value = self._read(name)
        return aside.off_the_slice(value) if (aside := _aside()) else value

    def run(self, code: str | types.CodeType) -> Any:
        with aside.on_host() if (aside := _aside()) else contextlib.nullcontext():
            return eval(code, self)


@functools.lru_cache(maxsize=64)
def _module_of(file: str) -> types.ModuleType | None:
    path, modules = os.path.abspath(file), list(sys.modules.values())
    return next((m for m in modules if getattr(m, "__dict__", {}).get("__file__") == path), None)


def _aside() -> types.ModuleType | None:
    """None until the program has imported JAX, and for a capture."""
    has_slice = "jax" in sys.modules and "pallas_sim._jax.seam" in sys.modules and targets
    return importlib.import_module("pallas_sim._jax.aside") if has_slice else None
