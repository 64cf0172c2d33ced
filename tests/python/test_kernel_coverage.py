"""`--coverage` counts what the cores ran, wherever they ran it, and LCOV's tools read it."""

import collections
import contextlib
import inspect
import itertools
import os
import random
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import covered_kernels as kernels
import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from sample_kernels import TILE

import pallas_sim

SOURCE = Path(kernels.__file__)
HANDOVER = Path(__file__).parents[2] / "examples/mpmd_handover.py"


def line_of(text, file=SOURCE):
    lines = enumerate(file.read_text().splitlines(), 1)
    return next(number for number, line in lines if line.endswith(text))


def read(info, file=SOURCE, core="tensor_core"):
    """By line: its count, and then those of its arms."""
    counts = collections.defaultdict(list)
    for record in info.read_text().split("end_of_record\n"):
        if record.startswith(f"TN:{core}\nSF:{file}\n"):
            for pattern in (r"(?m)^DA:(\d+),(\d+)", r"(?m)^BRDA:(\d+),\d+,\d+,(\S+)"):
                for line, count in re.findall(pattern, record):
                    counts[int(line)].append(count if count == "-" else int(count))
    return dict(counts)


def annotations(function):
    lines, first = inspect.getsourcelines(function)
    comments = {
        number: line.strip().partition("  # ")[2] for number, line in enumerate(lines, first)
    }
    return {
        number: [word if word == "-" else int(word) for word in text.replace(":", "").split()]
        for number, text in comments.items()
        if text
    }


def tool(name, *words):
    assert shutil.which(name), "these tests need LCOV: sudo apt-get install lcov"
    words = [name, "--rc", "lcov_branch_coverage=1", *map(str, words)]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def info(tmp_path):
    return tmp_path / "kernels.info"


@pytest.mark.parametrize("options", [{}, {"timing_only": True}, {"_reference": True}], ids=str)
@pytest.mark.parametrize("program", kernels.ANNOTATED)
def test_each_line_and_arm_has_the_count_that_its_comment_says(program, options, info):
    with pallas_sim.simulate(coverage=info, **options):
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            program()
    counts = read(info)
    assert counts == annotations(program)


def test_lcov_reads_back_the_counts_of_an_untaken_branch_and_genhtml_draws_them(info, tmp_path):
    with pallas_sim.simulate(coverage=info):
        kernels.untaken_branch()
    summary = tool("lcov", "--summary", info)
    assert "(4 of 7 lines)" in summary
    assert "(3 of 6 branches)" in summary
    tool("lcov", "-a", info, "-a", info, "-o", tmp_path / "twice.info")
    assert read(tmp_path / "twice.info") == {
        line: [count if count == "-" else 2 * count for count in counts]
        for line, counts in annotations(kernels.untaken_branch).items()
    }
    tool("genhtml", "--branch-coverage", "-o", tmp_path / "html", info)
    [page] = (tmp_path / "html").rglob("covered_kernels.py.gcov.html")
    assert re.search(r" 0 ?(</span>)?: +o_ref\[...\] = jnp.zeros_like", page.read_text())


def random_statements(generator, indent, names):
    for _ in range(generator.randint(1, 3)):
        index = f"({' + '.join(names)} + {generator.randrange(8)}) % 8"
        inner = f"i{len(indent)}"
        headers = [
            (f"@pl.when(table[{index}] > 1)", "def _():", names),
            (f"@pl.loop(0, table[{index}])", f"def _({inner}):", [*names, inner]),
            (f"for {inner} in range(2):", None, [*names, inner]),
        ]
        if len(indent) > 12 or generator.random() < 0.3:
            yield f"{indent}out[0] = table[{index}]"
            continue
        first, second, inner_names = generator.choice(headers)
        yield from (indent + line for line in (first, second) if line)
        yield from random_statements(generator, indent + "    ", inner_names)


def test_random_kernels_have_the_counts_of_the_same_code_in_plain_python(info, tmp_path):
    generator, file = random.Random(0), tmp_path / "generated.py"
    lines = []
    for number in range(12):
        lines += [f"def kernel{number}(table, out):", *random_statements(generator, "    ", ["0"])]
    file.write_text("\n".join(lines) + "\n")
    tables = [np.array(generator.choices(range(4), k=8), np.int32) for _ in range(12)]
    expected = collections.defaultdict(collections.Counter)

    def note(*what):
        expected[sys._getframe(2).f_lineno].update(["line", *what])

    class Plain:
        def when(condition):
            note(0 if condition else 1)
            return lambda body: body() if condition else None

        def loop(first, end):
            note(0 if first < end else 1)
            return lambda body: [body(i) for i in range(first, end)]

        def __setitem__(self, *_):
            note()

    plain, real = (runpy.run_path(str(file), {"pl": module}) for module in (Plain, pl))
    with pallas_sim.simulate(coverage=info):
        for number, table in enumerate(tables):
            plain[f"kernel{number}"](table, Plain())
            specs = {"in_specs": [kernels.SMEM], "out_specs": kernels.SMEM}
            pl.pallas_call(real[f"kernel{number}"], kernels.like(table), **specs)(table)
    counts = read(info, file)
    assert counts.keys() == {n for n, line in enumerate(lines, 1) if "table[" in line}
    for line, its in counts.items():
        arms = [expected[line][arm] if expected[line] else "-" for arm in (0, 1)]
        assert its == [expected[line]["line"], *arms][: 3 if "@" in lines[line - 1] else 1]
    assert {0, "-"} <= set(itertools.chain(*counts.values()))


def test_each_kind_of_core_has_counts_of_its_own(info, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["handover", "--fixed"])
    with pallas_sim.simulate(coverage=info):
        runpy.run_path(str(HANDOVER), run_name="__main__")
    scalar, vector = (read(info, HANDOVER, f"{kind}_subcore") for kind in ("scalar", "vector"))
    assert scalar[line_of('"subcore": subcore})', HANDOVER)] == [4 * 4]
    assert scalar[line_of("pl.semaphore_wait(taken, SUBCORES)", HANDOVER)] == [4]
    assert vector[line_of("pl.semaphore_wait(ready)", HANDOVER)] == [4 * 4]
    assert not scalar.keys() & vector.keys()


def test_devices_that_run_side_by_side_lose_no_count(info):
    def kernel(table, x_ref, o_ref):
        @pl.loop(0, table[0])
        def _(i):
            o_ref[...] = x_ref[...]

    with pallas_sim.simulate(devices=4, threads=4, coverage=info):
        mesh = jax.make_mesh((4,), ("x",), (jax.sharding.AxisType.Auto,))
        each = jax.shard_map(
            lambda: kernels.with_scalars(kernel, [20_000]),
            mesh=mesh,
            in_specs=(),
            out_specs=jax.P("x"),
            check_vma=False,
        )
        jax.jit(each)()
    assert max(read(info, __file__).values()) == [80_000]


def test_the_summary_names_the_steps_that_were_never_reached_with_their_callers(command, info):
    done = command(SOURCE, "--coverage", info, args=["1"])
    caller = f"called from covered_kernels.py:{line_of('# second call')} (tensor core)"
    assert re.findall("never reached: (.*)", done.stderr) == [
        f"the {step} at covered_kernels.py:{line_of(f'# {step}')}, {caller}"
        for step in ("start", "wait")
    ]
    assert "5 of 6 lines and 2 of 4 branches" in done.stderr


def test_a_run_that_was_not_asked_says_nothing_of_coverage(tmp_path):
    with pallas_sim.simulate(html=tmp_path / "page.html") as run:
        kernels.guarded(1)
    assert "coverage" not in str(run)


def test_counts_are_merged_over_tests_workers_children_and_nested_runs(info, tmp_path):
    (tmp_path / "test_suite.py").write_text(
        "import subprocess, sys, pallas_sim, covered_kernels as kernels\n"
        "def test_first(): kernels.guarded(1)\n"
        "def test_again(): kernels.guarded(1)\n"
        "def test_child(): subprocess.run([sys.executable, kernels.__file__, '2'], check=True)\n"
        "def test_nested():\n"
        "    with pallas_sim.simulate('v5p'): kernels.guarded(1)\n"
    )
    environment = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    paths = [str(SOURCE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-n2",
            "--pallas-sim=v6e",
            f"--pallas-sim-coverage={info}",
        ],
        cwd=tmp_path,
        env={**environment, "PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    counts = read(info)
    assert counts[line_of("# first condition")] == [4, 3, 1]
    assert counts[line_of("# second call")] == [1]
    assert "6 of 6 lines and 4 of 4 branches" in done.stdout
    assert "never reached" not in done.stdout


def test_a_kernel_that_jax_has_forgotten_keeps_its_counts(info):
    with pallas_sim.simulate(coverage=info) as run:
        for _ in range(3):
            kernels.guarded(1)
            jax.clear_caches()
            assert "kernel coverage" in str(run)
    assert read(info)[line_of("# first call")] == [3]


def test_the_second_look_at_a_nan_is_not_counted(info):
    def kernel(table, x_ref, o_ref):
        o_ref[...] = jax.numpy.log(-1 - x_ref[...])

    with pallas_sim.simulate(coverage=info) as run:
        kernels.with_scalars(kernel, [0])
    assert [finding.kind for finding in run.findings] == ["numeric"]
    assert list(read(info, __file__).values()) == [[1]]


def test_source_that_is_not_on_the_disk_is_left_out_and_named(info, capsys):
    names = {}
    exec(compile("def kernel(x, o):\n    o[...] = x[...]\n", "<cell\x1b 1>", "exec"), names)
    with pallas_sim.simulate(coverage=info):
        pl.pallas_call(names["kernel"], kernels.like(TILE))(TILE)
    assert info.read_text() == ""
    assert re.search(r"not on the disk: <cell[^\x1b]+ 1>", capsys.readouterr().err)


def test_a_path_that_cannot_be_written_is_refused_before_the_run(tmp_path):
    with pytest.raises(pallas_sim.UsageError, match="cannot write"):
        with pallas_sim.simulate(coverage=tmp_path / "missing" / "k.info"):
            pytest.fail("the run began")
