"""`pallas-sim`: exit statuses, the report, and the manners of a command."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import sample_kernels

from pallas_sim import _cli

SAMPLES = Path(sample_kernels.__file__)


def test_a_clean_run_reports_each_launch_and_writes_its_timelines(command, tmp_path):
    done = command(SAMPLES, "--trace", "t.pftrace", "--html", "t.html", args=["clean", "clean"])
    assert (done.status, done.stdout) == (0, "clean\nclean\n")
    assert (done.report["version"], done.report["findings"]) == (1, [])
    assert [launch["name"] for launch in done.report["kernels"]] == ["fetch", "fetch"]
    assert done.report["kernels"][0]["text"].splitlines()[0] in done.stderr
    assert done.stderr.endswith("pallas-sim: 2 launches, no findings\n")
    assert {file.name for file in tmp_path.iterdir()} == {"report.json", "t.pftrace", "t.html"}


def test_an_error_finding_is_status_3_and_is_printed_once_without_colour(command, tmp_path):
    done = command(SAMPLES, "--sarif", "f.sarif", args=["race"])
    assert (done.status, done.kinds) == (3, ["race"])
    assert done.stderr.count("error[race]") == 1
    assert "\x1b" not in done.stderr + json.dumps(done.report, ensure_ascii=False)
    [result] = json.loads((tmp_path / "f.sarif").read_text())["runs"][0]["results"]
    places = [
        place["physicalLocation"] for place in result["locations"] + result["relatedLocations"]
    ]
    assert (result["ruleId"], result["level"]) == ("race", "error")
    assert "the DMA writes" in result["relatedLocations"][0]["message"]["text"]
    assert sample_kernels.line_of("racy read") in [place["region"]["startLine"] for place in places]


def test_a_failing_script_is_status_1_and_still_has_its_report(command):
    done = command(SAMPLES, args=["warning", "crash"])
    assert (done.status, done.kinds) == (1, ["uninitialized-read"])
    assert "RuntimeError: the script's own" in done.stderr
    assert "_script.py" not in done.stderr


def test_a_spinning_core_is_stopped_by_its_budget(command):
    done = command(SAMPLES, "--spin-budget", "1000", args=["spin"])
    assert (done.status, done.kinds) == (3, ["deadlock"])


@pytest.mark.parametrize(("code", "status"), [("0", 0), ("3", 1), ("'reason'", 1)])
def test_a_script_cannot_pass_its_exit_status_off_as_a_finding(command, code, status):
    done = command(f"raise SystemExit({code})")
    assert done.status == status
    assert "NOTHING WAS CHECKED" in done.stderr


def test_a_script_sees_what_it_would_under_python(command, tmp_path):
    (tmp_path / "sibling.py").write_text("")
    script = """
        import os, sys, __main__, sibling
        os.environ["JAX_ENABLE_X64"] = "1"
        os.chdir("/")
        import jax
        jax.config.update("jax_num_cpu_devices", 8)
        print(sys.argv, __main__.__file__ == __file__, jax.numpy.ones(1).dtype, jax.device_count())
    """
    done = command(script, "--devices", "2", args=["--chip", "-m", "--", "x"])
    assert done.stdout == "['script.py', '--chip', '-m', '--', 'x'] True float64 2\n"
    assert done.status == 0


def test_a_module_runs_as_main(command, tmp_path):
    (tmp_path / "tool.py").write_text("import sys; print(__name__, sys.argv[1:])")
    done = command(Path("tool"), "-m", args=["--seed", "1"])
    assert (done.status, done.stdout) == (0, "__main__ ['--seed', '1']\n")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "required: command"),
        (["run"], "name a script"),
        (["run", "missing.py"], "cannot read the script"),
        (["run", "-m", "missing"], "no module named"),
        (["run", "--chip", "v9", __file__], "v6e"),
        (["run", "--devices", "x", __file__], "invalid int"),
        (["run", "--schedules", "0", __file__], "at least 1"),
        (["run", "--trace-devices", "3-1", __file__], "such as 0,4-7"),
        (["run", "--trace-window", "2:1", __file__], "window is empty"),
        (["run", "--trace", "/no/such/t.pftrace", __file__], "/no/such/t.pftrace"),
    ],
)
def test_bad_usage_is_status_2_and_one_line(capsys, arguments, complaint):
    assert _cli.main(arguments) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert complaint in line


def test_a_full_disk_is_a_usage_error_that_names_the_file(command):
    done = command("", "--sarif", "/dev/full")
    assert done.status == 2
    assert "cannot write /dev/full: No space left" in done.stderr


def test_chips_lists_the_chips(capsys):
    assert _cli.main(["chips"]) == 0
    names = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert names >= {"v4", "v5e", "v5p", "v6e", "7x"}


def test_ctrl_c_on_a_terminal_ends_a_kernel_and_still_writes_the_report(tmp_path):
    screen, terminal = pty.openpty()
    flags = ["--spin-budget", str(2**62), "--report", "r.json", "--trace", "t.pftrace"]
    process = subprocess.Popen(
        # A shell starts background jobs with the signal ignored.
        [
            "env",
            "--default-signal=INT",
            sys.executable,
            "-m",
            "pallas_sim",
            "run",
            *flags,
            SAMPLES,
            "spin",
        ],
        cwd=tmp_path,
        env={**os.environ, "TERM": "xterm", "NO_COLOR": ""},
        stderr=terminal,
    )
    os.close(terminal)
    try:
        shown = b""
        while b"pallas-sim: kernel, cycle" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"1 launch" not in shown and b"0 launches" not in shown:
            shown += os.read(screen, 4096)
        assert process.wait() == 130
    finally:
        process.kill()
        os.close(screen)
    [finding] = json.loads((tmp_path / "r.json").read_text())["findings"]
    assert (finding["kind"], finding["sites"][0]["file"]) == ("interrupted", str(SAMPLES))
    assert b"\x1b[0m" in shown
    assert (tmp_path / "t.pftrace").stat().st_size > 0
