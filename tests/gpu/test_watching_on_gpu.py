"""`watch`, `record --stalls` and `try` on real programs."""

import subprocess
import sys

from test_on_gpu import PROGRAMS, ROOT, UNSTALL, ask, line_of, report_of

STALLING = [sys.executable, ROOT / "tests/gpu/stalling.py"]


def watched(folder, *command):
    subprocess.run([UNSTALL, "watch", "-o", folder, "--slow", "3", "--", *command], check=True, timeout=200)
    return [moment for path in folder.glob("*.unstall") for moment in ask("report", path)["watched"]]


def test_planted_stalls_are_caught_and_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_CACHE_PATH", str(tmp_path / "cache"))  # most of the load's time is spent compiling
    planted = {400: "sleep", 700: "collect", 1000: "load", 1300: "allocate", 1600: "kernel"}
    moments = watched(tmp_path, *STALLING, "2000", *(f"{name}@{step}" for step, name in planted.items()))
    kinds = {
        name: [each["kind"] for each in moments if abs(each["step"] - step) <= 3] for step, name in planted.items()
    }
    assert kinds == {
        "sleep": ["host-blocked"],
        "collect": ["garbage-collection"],
        "load": ["code-load"],
        "allocate": ["allocation"],
        "kernel": ["gpu"],
    }


def test_a_steady_run_leaves_no_file(tmp_path):
    assert watched(tmp_path, *STALLING, "generate", "12") == []


def test_why_warps_wait(tmp_path):
    report = report_of(str(tmp_path / "trace.unstall"), PROGRAMS / "stalls", "200", options=["--stalls"])
    kernels = {each["short_name"]: each for each in report["kernels"]}
    assert kernels["gather"]["stalls"][0]["reason"] == "long_scoreboard"
    assert kernels["conflict"]["stalls"][0]["reason"] in ("mio_throttle", "short_scoreboard")
    assert kernels["straggle"]["stalls"][0]["reason"] == "barrier"
    assert kernels["gather"]["stall_lines"][0]["source"] == line_of("tests/gpu/stalls.cu", "// memory")
    assert [each["kernel"][:6] for each in report["findings"] if each["kind"] == "low-occupancy"] == ["gather"]
