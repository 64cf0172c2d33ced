"""Runs Pallas TPU programs on a CPU: right values, named races and deadlocks, and timelines."""

from pallas_sim import _engine
from pallas_sim._compare import Comparison, compare
from pallas_sim._errors import UsageError
from pallas_sim._estimate import Estimate, estimate
from pallas_sim._explore import Exploration, explore
from pallas_sim._run import Run
from pallas_sim._search import SearchResult, search
from pallas_sim._simulate import expect_finding, simulate
from pallas_sim._tune import Trial, Tuning, tune

__all__ = [
    "Comparison",
    "Estimate",
    "Exploration",
    "Run",
    "SearchResult",
    "Trial",
    "Tuning",
    "UsageError",
    "compare",
    "estimate",
    "expect_finding",
    "explore",
    "search",
    "simulate",
    "tune",
]
__version__ = _engine.version
