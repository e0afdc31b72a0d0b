"""`watch` on the fake driver. A busy machine delays steps too, so these ask for a factor that only a stall has."""

import os
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from conftest import BUILD, DATA, ROOT, ask, codes, run

DRIVER = BUILD / "fake/driver/libcuda.so.1"
PROGRAM = [sys.executable, ROOT / "tests/fake/stalling_program.py", DRIVER]
SLOW_CALLS = {"FAKE_LOAD_US": "150000", "FAKE_ALLOCATION_US": "150000"}


def watch(script, *options):
    return run("watch", "-o", "out", "--slow", 8, *options, "--", *PROGRAM, *script.split(), env=SLOW_CALLS)


def moments():
    return [ask("report", path)["watched"][0] for path in sorted(Path().glob("out/*.unstall"))]


def the_slowest():
    return max(moments(), key=lambda moment: moment["ms"])


@pytest.mark.parametrize("loop", ["waiting", "ahead"])
@pytest.mark.parametrize(
    "stall, kind, named",
    [
        ("sleep", "host-blocked", "in sleep (stalling_program.py"),
        ("crunch", "host-busy", "in crunch (stalling_program.py"),
        ("collect", "garbage-collection", "in collect (stalling_program.py"),
        ("load", "code-load", "cuModuleLoadData, in load (stalling_program.py"),
        ("allocate", "allocation", "cuMemAlloc of 64"),
        ("kernel", "gpu", "rebuild_tree took 150"),
        ("many_kernels", "gpu", "for 20 launches that other steps do not make, such as"),
        ("more_of_the_usual", "gpu", "for 20 launches that other steps do not make"),
        ("usual_kernel", "gpu", "the card was shared or paused"),
        ("slow_launch", "driver-call", "the driver's lock"),
    ],
)
def test_a_stall_is_caught_and_named(loop, stall, kind, named):
    result = watch(f"{loop} 120 {stall}@90")
    assert result.returncode == 0, result.stderr
    moment = the_slowest()
    assert (moment["trigger"], moment["kind"]) == ("slow", kind), moment
    assert named in moment["cause"] and moment["cause"] in result.stderr
    assert ("same kernels" in moment["cause"]) == (stall == "usual_kernel")
    assert 88 <= moment["step"] <= 90 and 5.1 < moment["usual_ms"] < 8


@pytest.mark.parametrize("name, own_clock_ms, stall_ms", [("fluid", 4.58, 107.9), ("training", 33.19, 234)])
def test_a_real_trace_lists_the_steps_as_the_program_timed_them(name, own_clock_ms, stall_ms):
    said = run("report", DATA / f"watched/{name}.unstall").stdout.split("in this trace took")[1].split("Warning")[0]
    *usual, stall = sorted(map(float, re.findall(r"[0-9.]+(?=\sms)", said)))
    assert len(usual) >= 17 and usual == pytest.approx([own_clock_ms] * len(usual), rel=0.1)
    assert stall == pytest.approx(stall_ms, rel=0.01)


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="the scheduler keeps no statistics")
def test_a_wait_for_a_cpu_is_not_laid_on_the_program():
    result = watch("waiting 120 crowd@90")
    moment = the_slowest()
    assert moment["kind"] == "cpu-wait" and "waiting for a CPU" in result.stderr, moment


@pytest.mark.parametrize("loop", ["waiting", "ahead"])
def test_a_steady_run_leaves_nothing(loop):
    result = watch(f"{loop} 100")
    assert os.listdir() == []
    assert re.search(r"(9[89]|100) steps, median [567]\.\d+ ms.*none was slow", result.stderr), result.stderr


@pytest.mark.parametrize("loop", ["varied", "serving"])
def test_more_work_and_waiting_for_requests_are_no_stalls(loop):
    result = run("watch", "--slow", 3.5, "--", *PROGRAM, loop, 150)
    # Chance, or a busy machine, may give one or two. A fifth of the steps take that long.
    assert len(list(Path().glob("*/*.unstall"))) <= 3, result.stderr


def test_a_native_stall_is_named():
    run(
        "watch",
        "-o",
        "out",
        "--slow",
        8,
        "--",
        BUILD / "fake/fake_program",
        *["init", "sleepy-loop=60", "sleep=200", "sleepy-loop=9"],
    )
    moment = the_slowest()
    assert moment["kind"] == "host-blocked" and "in usleep (" in moment["cause"], moment


def test_a_missed_frame_need_not_be_slow():
    watch("waiting 60 sleep@40", "--frame-ms", 100)
    assert the_slowest()["trigger"] == "frame"


def test_a_long_kernel_is_caught_while_it_runs():
    watch("waiting 40 hang@30")
    (moment,) = [each for each in moments() if each["ms"] > 900]
    assert (moment["trigger"], moment["kernel"]) == ("watchdog", "stuck")
    assert "had been in cuCtxSynchronize" in moment["notes"][0]


def test_a_crash_and_a_request_each_get_a_trace():
    result = watch("waiting 60 ask@30 crash@50")
    assert result.returncode == -11
    by_trigger = {moment["trigger"]: moment for moment in moments()}
    assert "Segmentation fault" in by_trigger["crash"]["detail"]
    assert by_trigger["signal"]["stack"][0].startswith("ask (")


@pytest.mark.parametrize("ending, status", [("exit=3", 3), ("_exit=4", 4), ("raise=15", -15)])
def test_an_orderly_end_is_no_crash(ending, status):
    result = run("watch", "--", BUILD / "fake/fake_program", "init", "work=20", "say=7", ending)
    assert (result.returncode, result.stdout, os.listdir()) == (status, "7\n", [])


def test_children_are_followed():
    script = " ".join(map(str, PROGRAM))
    result = run(
        "watch", "-o", "out", "--slow", 8, "--", "sh", "-c", f"{script} waiting 30; {script} waiting 60 sleep@40"
    )
    assert len(re.findall(r"pid \d+: \d+ steps", result.stderr)) == 2
    assert the_slowest()["kind"] == "host-blocked"


def test_a_slow_host_is_not_taken_for_a_slow_gpu():
    run("watch", "-o", "out", "--slow", 4, "--", *PROGRAM, "bound_by_the_host", 300, "slow_host@200")
    moment = next(each for each in moments() if 198 <= each["step"] <= 200)
    assert moment["kind"] in ("host-busy", "cpu-wait"), moment


def test_slow_steps_in_a_row_leave_traces_for_later_stalls():
    result = watch("waiting 120 load@52 crunch@90 " + " ".join(f"sleep@{step}" for step in range(40, 52)))
    kinds = Counter(moment["kind"] for moment in moments() if moment["ms"] > 140)
    assert kinds == {"host-blocked": 1, "code-load": 1, "host-busy": 1}, result.stderr
    assert "too alike" in result.stderr and " 1 host-blocked" not in result.stderr


def test_a_new_cause_gets_a_trace_when_the_rate_is_used_up():
    sleeps = " ".join(f"sleep@{step}" for step in range(20, 92, 6))
    result = watch(f"waiting 140 {sleeps} load@100 load@120")
    assert [moment["kind"] for moment in moments()].count("code-load") == 1, result.stderr
    assert "2 code-load" in result.stderr


def test_only_its_own_traces_make_room():
    Path("out").mkdir()
    Path("out/mine.unstall").write_text("x" * 100_000)
    result = watch("waiting 150 " + " ".join(f"sleep@{step}" for step in range(30, 150, 10)), "--max-size", "12K")
    own = [path for path in Path("out").iterdir() if path.name != "mine.unstall"]
    assert own and sum(path.stat().st_size for path in own) <= 12 * 1024
    assert Path("out/mine.unstall").stat().st_size == 100_000
    assert "wrote 10 traces" in result.stderr and "came too fast" in result.stderr


def test_metrics():
    watch("waiting 80 allocate@50", "--metrics", "m.prom")
    lines = [line for line in Path("m.prom").read_text().splitlines() if not line.startswith("#")]
    values = {re.sub(r'program="\S+?",pid="\d+",?', "", name): float(value) for name, value in map(str.split, lines)}
    assert 0.0051 < values['unstall_step_seconds{quantile="0.5"}'] < 0.008
    assert values['unstall_slow_steps_total{cause="allocation"}'] == 1
    assert values["unstall_vram_bytes{}"] == 0 and values["unstall_vram_peak_bytes{}"] == 64 << 20
    assert values["unstall_launches_total{}"] == 80 * 20


def test_its_traces_say_what_they_cannot_show():
    watch("waiting 60 sleep@40")
    trace = next(Path("out").iterdir())
    report = ask("report", trace)
    assert list(codes(report)) == ["watch-trace"] and report["findings"] == []
    assert report["steps"]["slow"][0]["cause"] == report["watched"][0]["cause"]
    assert "cannot show each kernel's time" in " ".join(run("report", trace).stdout.split())
    assert run("whatif", trace, "--fix", "graph").returncode == 2
    assert run("check", trace, "--forbid", "tiny-kernels").returncode != 0
    assert run("export", trace, "--format", "perfetto", "-o", "x").returncode == 0
    assert run("report", "out", "--html", "x.html").returncode == 0


def test_it_takes_the_options_of_run():
    result = watch("waiting 60 allocate@40", "--vram", "32M")
    assert "in host RAM" in result.stderr and " steps, median" in result.stderr


@pytest.mark.parametrize(
    "options, cause",
    [(["--slow", "1"], "more than 1"), (["-o", "/dev/null/x"], "Not a directory"), (["--metrics", __file__], "stays")],
)
def test_bad_options_are_refused_before_the_program_runs(options, cause):
    result = run("watch", *options, "--", "touch", "ran")
    assert (result.returncode, os.listdir()) == (2, []) and cause in result.stderr
