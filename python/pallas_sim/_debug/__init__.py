"""The debugger. docs/debugger.md says what it does, and docs/architecture.md how.

Nothing here imports JAX, and a run without the debugger imports none of this.
"""
