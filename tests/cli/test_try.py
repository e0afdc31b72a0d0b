"""The search of `try`, on the fake driver. test_apply.py has the hook."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import BUILD, CUPTI, ROOT, UNSTALL, run

PROGRAM = [sys.executable, str(ROOT / "tests/fake/tried_program.py"), str(BUILD / "fake/driver/libcuda.so.1")]


@pytest.fixture(autouse=True)
def fake_cupti(monkeypatch):
    monkeypatch.setenv("UNSTALL_CUPTI", CUPTI)


def words(effects, *options, steps=0):
    only = ",".join(word.split("=")[0] for word in effects.split() if "=" in word)
    return ["try", "-o", "logs", "--only", only, *options, "--", *PROGRAM, str(steps), *effects.split()]


def search(effects, *options, steps=0):
    result = run(*words(effects, "--json", *options, steps=steps))
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    return found, {trial["remedies"][-1]: trial for trial in found["trials"] if trial["remedies"]}


@pytest.mark.parametrize("steps", [0, 10])
def test_gains_add_up_and_losses_are_left_out(steps):
    found, trials = search("half=0.5 pin=1.01 workers=1.3 attention=0.9 compile=0.5", steps=steps)
    assert found["best"] == ["half", "attention", "compile"]
    assert (found["baseline_ms"], found["best_ms"]) == (200, 45)
    assert (trials["pin"]["verdict"], trials["workers"]["verdict"]) == ("no-gain", "slower")
    assert trials["compile"]["remedies"] == found["best"] and trials["compile"]["drift"] == 0
    assert [trial["remedies"] for trial in found["trials"]].count([]) == 2
    assert found["edits"][0] == {"remedy": "half", "source": "train.py:7", "line": "model(x)", "how": "Add half"}


def test_a_loader_that_starves_the_gpu_is_mended_first():
    assert search("half=0.5 workers=0.5")[0]["best"] == ["half", "workers"]
    assert search("half=0.5 workers=0.5 starves")[0]["best"] == ["workers", "half"]


def test_a_remedy_that_a_later_one_disables_is_dropped():
    found, trials = search("half=0.7 compile=0.4 clash")
    assert (found["best"], found["best_ms"]) == (["compile"], 80)
    assert trials["compile"]["reason"] == "half is dropped, since now the compiler chooses the types"


def test_tf32_is_passed_over_only_while_half_is_kept(monkeypatch):
    monkeypatch.setenv("UNSTALL_CUPTI", "/no/cupti.so")  # with no recording, all that fits is tried

    def best(*effects):
        return json.loads(run("try", "--json", "--", *PROGRAM, "0", "half=0.7", "tf32=0.7", *effects).stdout)["best"]

    assert best() == ["half"]
    assert best("compile=0.4", "clash") == ["compile", "tf32"]


def test_the_kernels_that_xla_tries_out_are_not_steps():
    text = " ".join(run(*words("half=0.5 jax")).stdout.split())
    assert "as written 200 ms a step + half 100 ms" in text
    assert "from one wait for a result to the next, at train.py:9. Results were compared" in text


def test_no_comparison_is_claimed_where_there_were_no_results():
    text = " ".join(run(*words("pin=0.5 silent")).stdout.split())
    assert "--apply pin" in text and "No results could be compared" in text


def test_what_breaks_the_program_is_rejected_with_its_reason_and_log():
    found, trials = search("half=nan tf32=drift attention=crash pin=0.5")
    assert found["best"] == ["pin"]
    assert [trials[name]["verdict"] for name in ("half", "tf32", "attention")] == ["nan", "drift", "crashed"]
    assert trials["tf32"]["drift"] == pytest.approx(0.25, abs=0.01)
    assert "no kernel for that type" in trials["attention"]["reason"]
    assert "Traceback" in Path(trials["attention"]["log"]).read_text()


def test_time_bounds_a_hang():
    found, trials = search("half=hang pin=0.5", "--time", "4")
    assert found["best"] == [] and trials["half"]["verdict"] == "unfinished"
    assert {"remedy": "pin", "reason": "--time ran out"} in found["not_tried"]


def test_exact_and_skip():
    found, trials = search("half=0.5 pin=0.5 workers=0.5", "--exact", "--skip", "workers")
    assert found["best"] == list(trials) == ["pin"]


def test_the_table_gives_the_command_and_the_lines():
    result = run(*words("half=0.25"))
    assert "may write or replace its checkpoints" in result.stderr.splitlines()[0]
    assert "4.0 times faster.   unstall run --apply half -- " in result.stdout
    assert "train.py:7  model(x)" in result.stdout and "does not prove convergence" in " ".join(result.stdout.split())


def test_no_file_is_left_half_written():
    search("saves half=0.5")
    assert Path("checkpoint").read_text() == "begin end"


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def test_ctrl_c_leaves_no_process_behind():
    trying = subprocess.Popen([UNSTALL, *words("child half=0.5")], stdout=subprocess.PIPE, text=True)
    while not (Path("children").exists() and Path("children").read_text()):
        time.sleep(0.01)
    trying.send_signal(signal.SIGINT)
    assert "interrupted" in trying.communicate(timeout=60)[0] and trying.returncode == 130
    assert not any(map(is_running, Path("children").read_text().split()))


@pytest.mark.parametrize("steps", [40, 1_000_000])
def test_plain_cuda_gets_the_report(steps):
    result = run("try", "--", BUILD / "fake/fake_program", "init", f"sleepy-loop={steps}")
    assert result.returncode == 0 and "killed" not in result.stdout
    assert "No remedy applies" in result.stdout and "host-gap" in result.stdout and "unstall try" not in result.stdout


@pytest.mark.parametrize(
    "command, status, cause",
    [
        (["--only", "halve", "--", "true"], 2, "there are tf32, half"),
        (["--", "no-such-program"], 127, "cannot run no-such-program"),
        (["-o", "/dev/null/x", "--", "true"], 2, "Not a directory"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(command, status, cause):
    result = run("try", *command)
    assert (result.returncode, result.stdout, os.listdir()) == (status, "", []) and cause in result.stderr


def test_a_program_that_fails_as_written():
    result = run("try", "--", "sh", "-c", "echo no data >&2; exit 3")
    assert result.returncode == 2 and "status 3: no data" in result.stderr


def test_from_python(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    import unstall

    monkeypatch.setattr("unstall._program.program", lambda: Path(UNSTALL))
    found = unstall.try_remedies([*PROGRAM, "0", "half=0.5", "pin=0.5"], only=["half", "pin"], exact=True, folder="-o")
    assert found["best"] == ["pin"] and found.keys() == unstall.Trials.__annotations__.keys()
    assert found["trials"][0].keys() == unstall.results.Trial.__annotations__.keys()
