"""Studies in real processes that are stopped, and on a real Dask cluster on loopback."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, get_worker
from distributed.core import Status
from sklearn.datasets import load_wine

import skuq
from skuq.cli import main
from skuq.model_selection import low_shot_curve, parallel, waiting
from tests.helpers import quick, results

STUDY = "study wine --ood-classes 2 --methods dropout lowshot --spc 2 5 --trials 6 --epochs 40"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert main([*STUDY.split(), "--n-jobs", "1", "--out", str(out)]) == 0
    return results(out)


def start(options, **popen):
    command = [sys.executable, "-m", "skuq", *f"{STUDY} --out out {options}".split()]
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, **popen
    )


def finished():
    return {path: path.read_bytes() for path in Path("out/trials").glob("[!.]*.json")}


def wait_for_trials(process, count):
    while len(finished()) < count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_study_goes_on_to_the_same_numbers(run, unbroken, stop, monkeypatch):
    # As on Windows, where a process keeps its dead parent's id.
    Path("sitecustomize.py").write_text("import os; os.getppid = lambda id=os.getppid(): id")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
    process = start("--n-jobs 2", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for_trials(process, 2)
    # A terminal sends Ctrl-C to every process of the group; kill -9 reaches only the one named.
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    # The pipe closes only when the workers have gone too.
    errors = process.communicate(timeout=60)[1]
    if stop == signal.SIGINT:
        assert process.returncode == 130 and "Traceback" not in errors
    before = finished()
    assert 2 <= len(before) < len(unbroken)
    run(f"{STUDY} --n-jobs 1 --out out")
    pd.testing.assert_frame_equal(results(), unbroken)
    assert before.items() <= finished().items()


def test_writes_that_fail_midway(run, unbroken):
    process = start(
        "--n-jobs 1", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    )
    errors = process.communicate()[1]
    assert process.returncode == 1 and "results.csv" in errors and "Traceback" not in errors
    assert 0 < len(results()) < len(unbroken)
    run(f"{STUDY} --n-jobs 1 --out out")
    pd.testing.assert_frame_equal(results(), unbroken)


def test_a_second_process_is_refused(run):
    process = start("--n-jobs 1")
    wait_for_trials(process, 1)
    process.send_signal(signal.SIGSTOP)
    try:
        assert "already running" in run(f"{STUDY} --out out", status=1)
    finally:
        process.kill()
        process.communicate()


def local_cluster(folder, n_workers, allowed_failures=3, **more):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        local_directory=folder,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"allowed_failures": allowed_failures, "dashboard": False},
        **more,
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (
        local_cluster(tmp_path_factory.mktemp("dask"), n_workers=2) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_dask_from_python_sends_the_data_once(cluster):
    def curve():
        model = quick(skuq.DeepEnsembleClassifier, random_state=None)
        options = {"samples_per_class": [2, 3], "n_trials": 6, "random_state": 0}
        return low_shot_curve(model, *load_wine(return_X_y=True), **options).drop(
            columns="fit_time"
        )

    with joblib.parallel_config(backend="dask"):
        remote = curve()
    pd.testing.assert_frame_equal(remote, curve())
    logs = cluster.run(
        lambda dask_worker: (
            dask_worker.state.executed_count,
            len(dask_worker.transfer_incoming_log),
        )
    )
    executed, transfers = zip(*logs.values(), strict=True)
    assert sum(executed) == 12 + 1 and max(transfers) <= 1


def test_dask_survives_a_killed_worker(cluster, unbroken):
    process = start(f"--scheduler {cluster.scheduler.address}")
    wait_for_trials(process, 2)
    holders = cluster.run(
        lambda dask_worker: (any("identity" in key for key in dask_worker.data), os.getpid())
    )
    psutil.Process(max(holders.values())[1]).kill()
    assert len(finished()) < len(unbroken)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    pd.testing.assert_frame_equal(results(), unbroken)


@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_one_dask_worker_runs_a_study_until_the_cluster_gives_up(run, unbroken, tmp_path, lost):
    # Closing a cluster stops its worker first, which must not count against the trial.
    allowed_failures = 0 if lost == "worker" else 3
    with local_cluster(tmp_path / "dask", 1, allowed_failures) as cluster:
        process = start(f"--scheduler {cluster.scheduler_address}")
        try:
            wait_for_trials(process, 2)
            if lost == "worker":
                psutil.Process(cluster.workers[0].pid).kill()
            else:
                cluster.close()
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == 1 and f"Dask {lost}" in errors.splitlines()[-1]
    assert 2 <= len(results()) < len(unbroken)
    run(f"{STUDY} --n-jobs 1 --out out")
    pd.testing.assert_frame_equal(results(), unbroken)


@pytest.mark.parametrize("cause", ["has none", "is paused"])
def test_a_cluster_without_a_working_worker_says_so_and_goes_on(tmp_path, monkeypatch, cause):
    def trial(data, number):
        worker = get_worker()
        if number == 1 and worker.name == 0:
            if cause == "is paused":
                worker.loop.add_callback(setattr, worker, "status", Status.paused)
            else:
                worker.loop.add_callback(worker.close, executor_wait=False)
            time.sleep(0.2)
        return number

    def replace_the_worker(text, file):
        if not told:
            cluster.sync(cluster.workers[0].close)
            cluster.worker_spec["next"] = cluster.new_spec
            cluster.sync(cluster._correct_state)
        told.append(text)

    told = []
    monkeypatch.setattr(waiting, "_SECONDS_BETWEEN_LOOKS", 0.05)
    monkeypatch.setattr(waiting.tqdm, "write", replace_the_worker)
    with (
        local_cluster(tmp_path, 1, processes=False, protocol="tcp://", memory_limit=0) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        outcomes = dict(parallel.map_trials(trial, "data", range(5), n_jobs=None))
    assert outcomes == {number: number for number in range(5)}
    assert any(cause in text for text in told)


def test_a_cluster_that_never_had_a_worker_is_one_line(run, tmp_path, monkeypatch):
    monkeypatch.setattr("skuq.study.workers._SECONDS_TO_CONNECT", 1)
    with local_cluster(tmp_path, 0) as cluster:
        address = cluster.scheduler_address
        assert f"Start one: dask worker {address}" in run(
            f"{STUDY} --scheduler {address}", status=1
        )
