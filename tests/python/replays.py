"""Runs the native command, and compares what it writes with what the captured run wrote."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

# The command is where pip installs it, or else where a plain CMake build leaves it.
_FOLDERS = (Path(sys.executable).parent, Path(__file__).parents[2] / "build" / "native")
REPLAY = shutil.which("pallas-sim-replay", path=os.pathsep.join(map(str, _FOLDERS)))
# A command that replays with another build of the engine, such as one for Arm under an emulator.
OTHER_REPLAY = shlex.split(os.environ.get("PALLAS_SIM_REPLAY", ""))


def replay(*arguments, cwd=None, limit=None):
    """`limit` is a flag of prlimit, which does what `ulimit` does."""
    assert REPLAY, "pallas-sim-replay is not built"
    command = OTHER_REPLAY or [REPLAY]
    words = [*(["prlimit", limit] if limit else []), *command, *map(str, arguments)]
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True, timeout=300, check=False)


def capturing(folder):
    """Returns the options of a run that `assert_replays_alike` can check."""
    names = {
        "capture": "run.capture",
        "report": "run.json",
        "trace": "run.pftrace",
        "html": "run.html",
    }
    return {option: folder / name for option, name in names.items()}


def assert_replays_alike(folder, cwd=None):
    """`cwd` is the captured run's folder, from which findings name their files."""
    run = capturing(folder)
    again = {name: run[name].with_stem("replay") for name in ("report", "trace", "html")}
    done = replay(run["capture"], *(f"--{name}={path}" for name, path in again.items()), cwd=cwd)
    assert again["report"].exists(), done.stderr
    assert json.loads(again["report"].read_text()) == json.loads(run["report"].read_text())
    for name in ("trace", "html"):
        same = again[name].read_bytes() == run[name].read_bytes()
        assert same, f"{again[name]} differs from {run[name]}"
    return done
