"""How many threads fastlr takes."""

import math
import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

from fastlr._core import cores
from fastlr._core.cores import cpu_quota, spinning_thread_count, thread_count

VERSION_1 = "12:memory:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/box\n", {"pod/cpu.max": "200000 100000\n", "pod/box/cpu.max": "max 100000\n"}, 2),
        (VERSION_1, {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, 0.5),
        (VERSION_1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, math.inf),
        ("0::/pod\n", {"cpu.max": "50000 100000\n", "pod/cpu.max": ""}, 0.5),
        ("\n", {}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_quota_of_a_container(tmp_path, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(str(tmp_path)) == expected


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores.ThreadLimit, "limit", math.inf)
    monkeypatch.setattr(cores, "cpu_quota", lambda: 6.5)


@pytest.mark.usefixtures("many_cores")
def test_threads_keep_to_the_quota():
    assert [thread_count(n_jobs) for n_jobs in (None, -2, 20)] == [7, 6, 20]
    assert [spinning_thread_count(n_jobs) for n_jobs in (None, 2, 20)] == [6, 2, 6]


@pytest.mark.usefixtures("many_cores")
def test_threadpoolctl_sets_and_restores_the_limit():
    with threadpool_limits(3):
        with threadpool_limits(1, user_api="fastlr"):
            assert thread_count(None) == 1
        assert (thread_count(None), thread_count(5)) == (3, 5)
    assert thread_count(None) == 7


@pytest.mark.usefixtures("many_cores")
def test_a_variable_set_after_the_import_is_for_child_processes(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count(None) == 7
    code = "from fastlr._core.cores import thread_count; print(thread_count(None))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "1"
