"""Runs Pallas TPU programs on a CPU: right values, named races and deadlocks, and timelines."""

from pallas_sim import _engine
from pallas_sim._errors import UsageError
from pallas_sim._run import Run
from pallas_sim._simulate import expect_finding, simulate

__all__ = ["Run", "UsageError", "expect_finding", "simulate"]
__version__ = _engine.version
