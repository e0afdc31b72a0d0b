"""The recorder in programs that are hard on it, and what it learns from PyTorch and managed memory."""

import importlib.util
import json
import os
import random
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest
from conftest import BUILD, CUPTI, DATA, ROOT, ask, codes, python_of, run

sys.path.append(str(ROOT / "tests/fake"))
from trace_rows import COPY, FAULTED, GRAPH, PREFETCHED, TO_DEVICE, TO_HOST, forward_stacks, modules_in, rows

PROGRAM = str(BUILD / "fake/fake_awkward_program")
DRIVER = str(BUILD / "fake/driver/libcuda.so.1")
TRACE = "trace.unstall"


@pytest.fixture(autouse=True)
def fake_cupti(monkeypatch):
    monkeypatch.setenv("UNSTALL_CUPTI", CUPTI)


def record(*command, options=(), status=0, **settings):
    result = run("record", "-o", TRACE, "--no-report", *options, "--", *command, **settings)
    assert result.returncode == status, result.stderr
    return result


def report_of(script, *options, **settings):
    record(PROGRAM, "context", *script.split(), options=options, **settings)
    return ask("report", TRACE)


class TestLosses:
    def test_work_with_no_times_is_counted(self):
        report = report_of("work=3 sleep=300 unstamped=4 sleep=150 unstamped=5")
        assert (report["totals"]["kernels"], codes(report)) == (3, {"unstamped-work": 9})

    def test_ranges_that_the_payload_extension_closes(self):
        report = report_of("payloads=300 steps=20")
        assert Counter(each.name for each in rows(TRACE, "range")) == {
            "ncclCommSplit": 300,
            "by payload": 300,
            "step": 20,
        }
        assert codes(report) == {}

    def test_ranges_that_are_never_closed_cost_no_others(self):
        report = report_of("leak-ranges=300 steps=20")
        assert (report["steps"]["name"], report["steps"]["count"]) == ("step", 20)
        assert codes(report) == {"unclosed-ranges": 1}

    @pytest.mark.parametrize("options", [[], ["--duration", "60"]])
    def test_a_while_with_no_descriptors(self, options):
        report = report_of("work=2 no-descriptors=300 work=4", *options)
        assert (report["totals"]["kernels"], codes(report)) == (9, {})

    def test_short_pool(self):
        source = f"""import ctypes, multiprocessing
def work(_, cuda=ctypes.CDLL("{DRIVER}")):
    cuda.cuInit(0)
    cuda.cuLaunchKernel(b"k", 1, 1, 1, 1, 1, 1, 10, None, None, None)
    cuda.cuCtxSynchronize()
with multiprocessing.get_context("fork").Pool(4) as pool: pool.map(work, range(12), 1)"""
        record(sys.executable, "-c", source)
        report = ask("report", TRACE)
        assert (report["totals"]["kernels"], codes(report).get("not-closed")) == (12, None)

    def test_termination_loses_nothing_and_still_kills(self):
        assert report_of("work=5 terminate work=1", status=-signal.SIGTERM)["totals"]["kernels"] == 5

    def test_a_handler_that_calls_the_earlier_one_still_saves_the_program(self):
        assert report_of("work=5 chain terminate work=1")["totals"]["kernels"] == 6


class TestHarm:
    @pytest.mark.parametrize("script", ["work=1", "work=1 sleep=60", "exit-on-thread", "work=1 _exit"])
    def test_counters_in_a_short_program(self, script):
        assert report_of(script, "--counters")["totals"]["kernels"] == 1
        assert max(each.hundredths for each in rows(TRACE, "warps")) == 3200

    def test_counters_that_got_no_samples_are_mentioned(self):
        assert "no-counter-samples" in codes(report_of("work=1", "--counters", env={"FAKE_COUNTERS_DENIED": "1"}))

    def test_libraries_that_unload_while_they_are_sampled(self):
        assert report_of("unload=2000")["totals"]["kernels"] == 501

    def test_forked_children_can_load_libraries(self):
        assert report_of("fork=200")["totals"]["kernels"] == 200

    def test_cancellation_waits_until_the_call_is_over(self):
        assert report_of("cancel work=1")["totals"]["kernels"] == 1

    @pytest.mark.parametrize("seed", range(12))
    def test_random_lifetimes(self, seed):
        chance = random.Random(seed)
        deeds = ["work=3", "fork=3", "unload=8", "cancel", "background", "payloads=9", "managed touch", "sleep=20"]
        ending, status = chance.choice([("", 0), ("_exit", 0), ("exec", 0), ("exit-on-thread", 0), ("terminate", -15)])
        options = chance.choice([[], ["--counters"], ["--graphs", "whole"], ["--delay", "10ms", "--duration", "30ms"]])
        script = " ".join([*chance.choices(deeds, k=chance.randrange(6)), ending])
        result = record(PROGRAM, "context", "work=1", *script.split(), options=options, status=status)
        assert "Recording stops here" not in result.stderr


class TestManagedMemory:
    def moves(self):
        return Counter((w.name, w.memory, w.direction, w.bytes >> 20) for w in rows(TRACE, "work") if w.kind == COPY)

    def test_faults_and_prefetches(self):
        assert codes(report_of("work=1 managed touch prefetch work=5")) == {}
        assert self.moves() == {
            ("", FAULTED, TO_DEVICE, 2): 1,
            ("", FAULTED, TO_HOST, 2): 1,
            ("", PREFETCHED, TO_DEVICE, 8): 1,
        }
        (call,) = [each for each in rows(TRACE, "call") if each.name == "cuMemPrefetchAsync"]
        assert [each.correlation for each in rows(TRACE, "work") if each.memory == PREFETCHED] == [call.correlation]

    def test_many_faults_get_a_warning_that_tracing_slows_them(self):
        assert codes(report_of("managed touch")) == {"migration-tracing": 1}

    @pytest.mark.parametrize(("script", "options"), [("touch", []), ("managed touch", ["--no-migrations"])])
    def test_moves_are_traced_only_when_wanted(self, script, options):
        report_of(script, *options)
        assert self.moves() == {}

    def test_a_window_that_opens_after_the_allocation(self):
        report_of("managed touch sleep=900 touch", "--delay", "600ms")
        assert self.moves().total() == 2

    def test_a_refusal_is_a_warning(self):
        assert codes(report_of("managed touch", env={"FAKE_NO_MIGRATIONS": "1"})) == {"no-migrations": 1}


def test_the_recorders_own_time_is_measured():
    report_of("work=200")
    (own,) = [int(each.value) for each in rows(TRACE, "setting") if each.key == "note.own_ns_per_call"]
    assert own > 0


def test_the_cost_of_a_real_recording():
    """Recorded, this step took 0.90 ms longer."""
    assert ask("report", DATA / "recorder/resnet.unstall")["steps"]["recorder_ms"] == pytest.approx(0.9, rel=0.3)


def test_whole_graphs():
    report = report_of("graphs=10", "--graphs", "whole")
    assert [(each.kind, each.name) for each in rows(TRACE, "work")] == [(GRAPH, "graph 3")] * 10
    assert report["totals"]["busy_ns"] == pytest.approx(5_000_000, rel=0.2)


def test_a_range_of_the_capture_selects_its_kernels_in_the_replay():
    assert codes(report_of("captured")) == {}
    faster = ask("whatif", TRACE, "--fix", "speedup=2@head")
    assert faster["measured_ms"] - faster["predicted_ms"] == pytest.approx(0.5, abs=0.1)


def test_graph_nodes_that_distort_a_step_are_pointed_out():
    """Both are 200 replays of 512 empty kernels on an H100, which take 0.41 ms unrecorded."""
    assert "graph-tracing" in codes(ask("report", DATA / "recorder/graph-nodes.unstall"))
    assert "graph-tracing" not in codes(ask("report", DATA / "recorder/graph-whole.unstall"))


class TestPython:
    @pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
    def test_modules_are_named(self, version):
        record(python_of(version), ROOT / "tests/fake/modules_program.py", DRIVER)
        found = [modules_in(call.stack) for call in rows(TRACE, "call") if call.name == "cuLaunchKernel"]
        layers = [["Model", f"layers.{i} (Block)", f"layers.{i}.größe (Leaf)"] for i in range(200)]
        assert found == [["Model", "embed (Leaf)"], *layers, ["Model", "Leaf"]] * 3

    @pytest.mark.parametrize(("installed", "source"), [(True, "main.py:4"), (False, "loading.py:2")])
    def test_a_folder_that_pip_has_filled_is_a_library(self, tmp_path, installed, source):
        folder = tmp_path / "vendor"
        (folder / ("loading-1.0.dist-info" if installed else "data")).mkdir(parents=True)
        (folder / "loading.py").write_text("import time\ndef read(): time.sleep(0.005)\n")
        Path("main.py").write_text(
            f"import ctypes, loading\ncuda = ctypes.CDLL({DRIVER!r}); cuda.cuInit(0)\nfor _ in range(40):\n"
            "    loading.read()\n"
            "    cuda.cuLaunchKernel(b'render', 64, 1, 1, 256, 1, 1, 3000, None, None, None); cuda.cuCtxSynchronize()\n"
        )
        record(sys.executable, "main.py", env={"PYTHONPATH": "vendor"})
        gap = next(each for each in ask("report", TRACE, "--frame-ms", "0")["findings"] if each["kind"] == "host-gap")
        assert gap["source"] == source

    def test_an_interpreter_that_cannot_be_read_is_named(self):
        record(python_of("3.9"), ROOT / "tests/fake/program.py", DRIVER)
        (warning,) = ask("report", TRACE)["warnings"]
        assert warning["code"] == "no-python-stacks"
        assert "Python 3.9." in warning["message"]


class TestPytorch:
    """UNSTALL_TORCH_PYTHON names an interpreter with PyTorch, which needs no GPU here."""

    def record(self, *options):
        python = os.environ.get("UNSTALL_TORCH_PYTHON") or (importlib.util.find_spec("torch") and sys.executable)
        if not python:
            pytest.skip("PyTorch is not installed")
        result = record(python, ROOT / "tests/fake/torch_program.py", DRIVER, options=options)
        assert result.stdout == "True\n"

    def test_scopes_and_the_forward_lines_of_backward_nodes(self):
        self.record()
        steps = ask("report", TRACE)["steps"]
        assert (steps["name"], steps["count"]) == ("train step", 5)
        found = [(name, modules_in(stack)[-1]) for name, stack in forward_stacks(TRACE)]
        assert found == [("ScaleBackward", "layers.1 (Layer)"), ("ScaleBackward", "layers.0 (Layer)")] * 5

    def test_operators_with_shapes(self):
        self.record("--operators")
        inputs = Counter(each.inputs for each in rows(TRACE, "range") if each.name == "fake::launch")
        assert inputs == {"float[4,8];;": 10, "float[4,3];;": 10}


class TestStoredCode:
    def plan(self, *options, **settings):
        record(BUILD / "fake/fake_code_program", "context", "compiled=1", "large=2", options=options, **settings)
        return run("plan", TRACE, "-o", "plan")

    def stored(self):
        return list(Path(os.environ["XDG_CACHE_HOME"]).glob("unstall/code/*"))

    def hits(self, plan):
        script = ["context", "await-loads=2", "compiled=1", "large=2"]
        result = run("run", "--prewarm", plan, "--stats", "stats", "--", BUILD / "fake/fake_code_program", *script)
        assert result.returncode == 0, result.stderr
        statistics = json.loads(Path("stats").read_text())["prewarm"]
        return statistics["hits"] + statistics["misses"], statistics["unplanned"]

    def test_large_images_are_stored_once_and_plans_are_compressed(self):
        for _ in range(2):
            assert "3 modules" in self.plan().stdout
            assert len(self.stored()) == 2
        assert Path("plan").stat().st_size < 10_000
        assert self.hits("plan") == (3, 0)

    def test_a_plan_of_format_2(self):
        assert self.hits(DATA / "format-2/code.plan") == (3, 0)

    @pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-1])])
    def test_code_that_is_missing_or_damaged_is_left_out(self, harm):
        self.plan()
        harm(self.stored()[0])
        assert "1 module cannot be loaded ahead" in run("plan", TRACE, "-o", "plan").stderr
        assert "3 modules" in self.plan().stdout

    @pytest.mark.parametrize(("options", "cache"), [(["--embed-code"], {}), ([], {"XDG_CACHE_HOME": "/dev/null"})])
    def test_the_trace_holds_what_no_cache_does(self, options, cache):
        assert "3 modules" in self.plan(*options, env=cache).stdout
        assert self.stored() == []

    def test_the_cache_is_bounded_and_keeps_what_is_not_its_own(self):
        self.plan()
        folder = self.stored()[0].parent
        for name in ("1.code.zst", "notes.txt"):
            with (folder / name).open("wb") as file:
                file.truncate(600 << 20)
            os.utime(folder / name, (1, 1))
        self.plan()
        assert sorted(path.suffix for path in self.stored()) == [".txt", ".zst", ".zst"]
