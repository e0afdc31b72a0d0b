"""`record`, `plan` and `run --prewarm` on the fake driver."""

import json
import os
import shutil
from pathlib import Path

import pytest
from conftest import BUILD, CUPTI, DATA, run

PROGRAM = str(BUILD / "fake/fake_code_program")
FRAME = "own plug-in compiled=1"


@pytest.fixture(autouse=True)
def plug_in(monkeypatch, tmp_path):
    monkeypatch.setenv("UNSTALL_CUPTI", CUPTI)
    monkeypatch.setenv("FAKE_PLUG_IN", shutil.copy(BUILD / "fake/libnccl.so", tmp_path / "plug in.so").as_posix())


def make_plan(*options):
    run("record", "-o", "trace.unstall", *options, "--", PROGRAM, "context", *FRAME.split())
    result = run("plan", "trace.unstall", "-o", "plan")
    assert result.returncode == 0, result.stderr
    return result


def warmed(script, *options, plan="plan", command="run"):
    result = run(command, "--prewarm", plan, "--stats", "stats.json", *options, "--", PROGRAM, *script.split())
    assert result.returncode == 0, result.stderr
    return result, json.loads(Path("stats.json").read_text())["prewarm"]


@pytest.mark.parametrize(("command", "options"), [("run", []), ("record", ["--vram", "1G", "--connections", "2"])])
def test_exactly_what_was_used_loads_in_the_background(command, options):
    assert "2 libraries, 3 modules and 3 kernels" in make_plan().stdout
    result, stats = warmed(f"context sleep=80 open await-loads=6 fork {FRAME} loads", *options, command=command)
    assert result.stdout == "own_loads=0\nall_loads=6\n"
    assert (stats["hits"], stats["misses"]) == (3, 0)
    assert "3 hits, 0 misses" in result.stderr


def test_nothing_loads_before_the_program_has_a_context():
    make_plan()
    assert warmed("init open sleep=200 loads")[0].stdout == "own_loads=0\nall_loads=0\n"


def test_a_program_that_outruns_the_plan_loads_each_module_once():
    make_plan()
    result, stats = warmed(f"context {FRAME} sleep=150 loads")
    assert result.stdout.endswith("all_loads=6\n")
    assert stats["hits"] + stats["late"] == 3


def test_other_code_is_a_miss():
    make_plan()
    assert warmed("context compiled=2")[1]["unplanned"] == 1


def test_a_changed_library_gives_a_warning_and_a_normal_run():
    make_plan()
    with open("plug in.so", "ab") as file:
        file.write(b"rebuilt")
    result, stats = warmed(f"open context await-loads=4 {FRAME}")
    assert result.stderr.count("the plan is stale, since plug in.so has changed") == 1
    assert (stats["hits"], stats["misses"]) == (2, 1)


@pytest.mark.parametrize(
    "damage", [lambda text: text[:-9], lambda text: text.replace("2e656e", "2e656f"), lambda _: ""]
)
def test_a_damaged_plan_gives_a_warning_and_a_normal_run(damage):
    make_plan()
    Path("plan").write_text(damage(Path("plan").read_text()))
    result, _ = warmed(f"context {FRAME} loads")
    assert result.stdout == "own_loads=6\nall_loads=6\n"
    assert result.stderr.count("cannot use the plan") == 1


def test_a_plan_in_a_pipe_is_refused_without_waiting_for_a_writer():
    os.mkfifo("plan")
    result, stats = warmed(f"context {FRAME} loads")
    assert result.stderr.count("cannot use the plan") == result.stderr.count("it is a pipe") == 1
    assert stats is None


def test_no_code_keeps_run_time_kernels_out_of_the_trace():
    result = make_plan("--no-code")
    assert "1 module cannot be loaded ahead" in result.stderr
    assert "\nimage " not in Path("plan").read_text()


def test_a_burst_of_large_images_is_kept():
    run("record", "-o", "trace.unstall", "--", PROGRAM, "context", "large=8")
    assert "8 modules" in run("plan", "trace.unstall", "-o", "plan").stdout


def test_a_plan_of_format_1_still_works():
    assert warmed("context await-loads=2 compiled=1", plan=DATA / "format-1/code.plan")[1]["hits"] == 1


def test_plan_says_which_traces_it_needs():
    result = run("plan", next((DATA / "pairs").glob("*.json.gz")), "-o", "plan")
    assert result.returncode == 2
    assert "unstall record" in result.stderr
