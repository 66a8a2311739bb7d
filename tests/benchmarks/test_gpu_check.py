"""The summary of ``make gpu-check``, with steps that cost nothing."""

import importlib
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture
def check(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    module = importlib.import_module("benchmarks.gpu_check")
    monkeypatch.setattr(module, "usable_gpus", list)
    return module


def summary(check, monkeypatch, capsys, *scripts):
    steps = [check.Step(name, ["-c", script], seconds) for name, script, seconds in scripts]
    monkeypatch.setattr(check, "make_steps", lambda *args: steps)
    return check.main(["--device", "cpu"]), capsys.readouterr().out


def test_without_a_gpu_it_says_so(check, capsys):
    assert check.main([]) == 1
    assert "no usable CUDA GPU" in capsys.readouterr().out


def test_a_step_that_hangs_or_fails_is_named_and_the_rest_run(check, monkeypatch, capsys):
    fine = "Fine", "print(6 * 7)", 30
    hangs, fails = ("Hangs", "import time; time.sleep(60)", 0.2), ("Fails", "1 / 0", 30)
    status, text = summary(check, monkeypatch, capsys, hangs, fails, fine)
    assert status == 1 and "Not every step passed" in text
    for words in "Hangs: STOPPED", "Fails: FAILED", "ZeroDivisionError", "Fine: passed", "  42":
        assert words in text
    status, text = summary(check, monkeypatch, capsys, fine)
    assert status == 0 and "Every step passed on the CPU" in text


def test_the_summary_names_no_user_and_no_home(check, monkeypatch, capsys):
    monkeypatch.setenv("HOME", "/nfs/lab7/u123")
    monkeypatch.setenv("LOGNAME", "u123")
    monkeypatch.setattr(check.platform, "node", lambda: "rig9")
    leaks = f"/nfs/lab7/u123/a.py /home/u456/b.py {check.ROOT}/c.py cache_u123/d.py u123@rig9"
    _, text = summary(check, monkeypatch, capsys, ("Leaks", f"exit({leaks!r})", 30))
    assert "~/a.py ~/b.py ./c.py cache_<user>/d.py <user>@<host>" in text


def test_steps_that_hang_are_stopped_within_eight_minutes(check, monkeypatch, tmp_path):
    clock = [0.0]

    def hang(command, timeout, **options):
        clock[0] += timeout
        raise subprocess.TimeoutExpired(command, timeout)

    def finish(command, **options):
        monkeypatch.setattr(check.subprocess, "run", hang)
        return subprocess.CompletedProcess(command, 0, b"", b"")

    # The first step takes no time, which leaves its share to the next.
    monkeypatch.setattr(check, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(check.subprocess, "run", finish)
    steps = check.make_steps(True, [], tmp_path)
    passed, lines = check.run_steps(steps, {})
    assert not passed and clock[0] < 8 * 60 - 30
    assert f"Tests: STOPPED at its time limit ({steps[0].seconds + steps[1].seconds} s)" in lines
    assert lines[-1] == f"Benchmarks: STOPPED at its time limit ({steps[2].seconds} s)"
