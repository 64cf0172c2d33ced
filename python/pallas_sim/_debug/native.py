"""The engine's half of the debugger. native.pyi has its types, and runtime/debug/ documents it."""

from pallas_sim import _engine

globals().update({name: it for name, it in vars(_engine.debug).items() if name[0].isupper()})
