"""Runs the commands and the code of each page, in order, in a folder that has `examples`.

- A `python` block that starts with "# name.py" is saved under that name, and any other is run.
- A `diff` block changes the file that was saved last, if there is one.
- A command exits with 0, or 3 if it is shown with an error, or as its "# exit status N" says.
- A `text` block that follows a command is what it prints, where "..." stands for anything.
- Commands that install, build or measure are not run, but the files that they name must exist.
"""

import contextlib
import io
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import jax
import pytest
from replays import replay

from pallas_sim import _cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "chips/README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def run_in_this_process(words):
    """It saves importing JAX for each command."""
    output = io.StringIO()
    with pytest.MonkeyPatch.context() as patches:
        patches.setitem(sys.modules, "__main__", sys.modules["__main__"])
        patches.setattr(sys, "argv", sys.argv[:])
        patches.setattr(sys, "path", sys.path[:])
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            return _cli.main(words), output.getvalue()


def run_pytest(words):
    environment = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    words = [sys.executable, "-m", "pytest", *words]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def run_command(line):
    """The status and the output, or None for a command that is only looked at."""
    program, *words = shlex.split(line, comments=True) or [""]
    for word in (program, *words):
        if re.match(r"(scripts|benchmarks|tests|examples|chips)/[\w./-]*$", word):
            assert (ROOT / word).exists(), line
    scripts = [word for word in words if word.endswith(".py")]
    has_script = bool(scripts) and Path(scripts[0]).exists()
    if program == "pallas-sim" and (has_script or words[0] in ("chips", "diff")):
        return run_in_this_process(words)
    if program == "pallas-sim" and words[0] == "run":
        _cli._parser().parse_args(words)
    if program == "pallas-sim-replay":
        done = replay(*words)
        return done.returncode, done.stdout + done.stderr
    return run_pytest(words) if program == "pytest" and has_script else None


def run_commands(block, shown):
    lines = [line for line in block.replace("\\\n", " ").splitlines() if line.strip()]
    for line in lines:
        if done := run_command(line):
            expected = shown if line is lines[-1] else ""
            said = re.search(r"# exit status (\d+)", line)
            assert done[0] == (int(said[1]) if said else 3 if "error[" in expected else 0), done[1]
            parts = (re.escape(part.strip()) for part in expected.split("..."))
            assert re.search(".*?".join(parts), done[1], re.DOTALL), f"{line}\n{done[1]}"


def apply_diff(file, diff):
    old, new = (re.sub(rf"(?m)^\{other}.*\n", "", diff) for other in "+-")
    old, new = (re.sub(r"(?m)^.", "", side) for side in (old, new))
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@each_page
def test_the_commands_and_the_code_do_what_the_page_says(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    blocks = BLOCK.findall(page.read_text())
    names, saved = {"jax": jax}, None  # An excerpt of an example has no imports.
    for (language, text), following in zip(blocks, [*blocks[1:], ("", "")], strict=False):
        if name := re.match(r"# (\w+\.(py|toml))\n", text):
            saved = tmp_path / name[1]
            saved.write_text(text)
        elif language == "python":
            exec(compile(text, f"{page.name}'s block", "exec"), names)
        elif language == "diff" and saved:
            apply_diff(saved, text)
        elif language == "sh":
            run_commands(text, following[1] if following[0] == "text" else "")
        elif language in ("toml", "json"):
            (tomllib if language == "toml" else json).loads(text)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_the_reference_has_every_flag_and_no_other(capsys):
    with pytest.raises(SystemExit):
        _cli.main(["run", "--help"])
    text = capsys.readouterr().out + replay("--help").stdout
    flags = set(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text))
    documented = re.findall(r"(?m)^\| `(--[\w-]+)", (ROOT / "docs/reference.md").read_text())
    assert set(documented) == flags - {"--help", "--version"}


@pytest.mark.parametrize("path", ["docs/installing.md", "examples/github-actions.yml"])
def test_a_list_of_packages_to_install_has_every_library_that_the_build_needs(path):
    def packages(name):
        return set(re.findall(r"[\w-]+-dev\b", (ROOT / name).read_text()))

    assert packages(path) == packages("cmake/dependencies.cmake") != set()
