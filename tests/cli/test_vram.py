"""The real shim, in real processes, on a fake driver that aborts on a lost cell or an unmapped address."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, CUPTI, UNSTALL, ask, codes, pair, run

PROGRAM = str(BUILD / "fake/fake_memory_program")
MIB = 1 << 20


class Outcome:
    def __init__(self, result):
        assert result.returncode == 0, result.stderr
        self.stderr = result.stderr
        self.stats = json.loads(Path("stats.json").read_text())["vram"]
        self.said = {}
        for line in result.stdout.splitlines():
            name, value = line.split("=")
            numbers = [int(word) for word in value.split(",") if word]
            self.said.setdefault(name, []).append(numbers if name == "outside" else numbers[0])

    def __getattr__(self, name):
        return self.said[name][-1]


def spill(script, *options, vram="128M", command="run", program=PROGRAM, **env):
    words = [command, "--vram", vram, "--stats", "stats.json", *options, "--", program, *script.split()]
    return Outcome(run(*words, env=env))


def test_a_program_that_dies_alone_finishes_under_auto():
    script, card = "allocate=200 allocate=200 use-last=3 check report", {"FAKE_VRAM_MIB": "256"}
    assert subprocess.run([PROGRAM, *script.split()], env=os.environ | card, capture_output=True).returncode == 71
    outcome = spill(script, vram="auto", **card)
    assert outcome.peak <= 240
    assert outcome.stats["peak_bytes"] == 400 * MIB
    assert outcome.stderr.count("is past its budget of 240 MiB") == 1
    assert "that cost about" in outcome.stderr


def test_a_large_budget_moves_large_chunks():
    outcome = spill("allocate=1900 allocate=300 use-last=9 report check", vram="2G", FAKE_VRAM_MIB="4096")
    assert outcome.outside == [256, 0]


def test_a_program_that_fits_is_left_alone():
    outcome = spill("allocate=60 allocate=60 use-last=5 sweep=9 check report", "--frame-ms", "10")
    assert (outcome.outside, outcome.stats["moves"], outcome.stats["frame"]["fits"]) == ([0, 0], 0, True)
    assert "all of it stayed in VRAM" in outcome.stderr


def test_idle_data_gives_way_to_a_hot_set():
    outcome = spill("allocate=128 allocate=128 allocate=96 use-last=3 report check")
    assert outcome.outside[2] == 0
    assert outcome.peak <= 128


def test_memory_that_turns_hot_comes_back():
    outcome = spill("allocate=96 allocate=96 use-last=9 reverse report use-last=60 report check")
    assert outcome.said["outside"][0][1] > 0
    assert outcome.outside[1] == 0


def test_a_loop_that_reads_once_does_not_thrash():
    layers = "allocate=32 " * 6
    short, long = (spill(layers + "sweep=1 " * steps + "check").stats["moved_in_bytes"] for steps in (4, 24))
    assert long - short <= 64 * MIB


def test_a_loop_that_rereads_is_staged_and_gets_a_verdict_on_frames():
    script = "allocate=32 " * 6 + "sweep=20 " * 12
    outcome = spill(script, "--frame-ms", "1")
    assert 10 * 64 * MIB <= outcome.stats["moved_in_bytes"] <= 12 * 128 * MIB
    assert outcome.stats["frame"]["launches"] == 6
    assert "cannot fit in 1" in outcome.stderr
    assert spill(script, "--frame-ms", "5000").stats["frame"]["fits"] is True


def test_slow_mapping_is_not_taken_for_a_slow_link():
    # The fake's link carries 24 GB/s. With a mapping counted in, it would seem to carry 0.3.
    assert spill("allocate=32 " * 5 + "use-last=3 check", FAKE_MAPPING_US="100000").stats["link_gb_s"] > 1


LONG_LOOP = "allocate=16 " * 24


def test_a_long_loop_does_not_write_back_what_it_only_reads():
    outcome = spill(LONG_LOOP + "sweep=20 " * 12 + "report check")
    assert outcome.stats["moved_out_bytes"] < 0.3 * outcome.stats["moved_in_bytes"]
    assert (sum(outcome.outside), outcome.peak, outcome.stats["peak_bytes"]) == (272, 128, 384 * MIB)


@pytest.mark.parametrize(("odds", "failures"), [(1, 0), (4, 0), (4, 15), (8, 60)])
def test_one_cell_that_changed_unseen_is_written_back(odds, failures):
    outcome = spill(LONG_LOOP + f"failures={failures} " + f"scribble={odds} " * 10 + "check report")
    assert outcome.peak <= 128
    if (odds, failures) == (4, 0):
        assert outcome.stats["moved_out_bytes"] < 0.7 * outcome.stats["moved_in_bytes"]


@pytest.mark.parametrize("failures", [0, 15, 60, 300])
def test_batches_of_unequal_chunks_keep_the_budget_and_lose_nothing(failures):
    sizes = "".join(f"allocate={4 + 2 * (i % 7)} " for i in range(48))
    outcome = spill(sizes + f"failures={failures} " + "scribble=1 " * 10 + "failures=0 check report")
    assert outcome.peak <= 128
    if failures == 0:
        assert outcome.stats["moved_in_bytes"] > 15 * MIB * outcome.stats["moves"]


def test_snapshots_give_their_space_back():
    start = LONG_LOOP + "sweep=20 " * 5
    assert sum(spill(start + "sweep=1 " * 6 + "report check").outside) == 256
    assert spill(start + "free-first " * 24 + "report").vram == 0
    assert spill(start + "try=16 " * 3 + "check", "--host-limit", "288M").said["result"] == [0, 0, 2]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("devices", "failures"), [(1, 0), (2, 0), (1, 12), (2, 40)])
def test_random_threads_lose_nothing(seed, devices, failures):
    outcome = spill(f"failures={failures} stress={seed} report", vram="24M", FAKE_DEVICES=str(devices))
    assert outcome.stats["moves"] > 0
    assert outcome.peak <= 24


def test_a_capture_is_not_disturbed_and_its_graph_replays():
    assert spill("allocate=100 allocate=100 graph=10 check").stats["moves"] > 0


def test_expandable_segments_spill_and_give_their_memory_back():
    outcome = spill("pages=10 sweep=20 sweep=20 sweep=20 check report unmap report")
    assert sum(outcome.said["outside"][0]) >= 80
    assert (outcome.vram, outcome.peak) == (0, 120)


def test_shared_memory_stays_in_vram():
    outcome = spill("pages=10 export=0 export=9" + " sweep=20 report" * 4 + " check")
    assert {(each[0], each[9]) for each in outcome.said["outside"]} == {(0, 0)}
    outcome = spill("allocate=128 nccl=64 allocate=128 use-last=30 report check")
    assert outcome.outside[1] == 0
    assert outcome.peak <= 128


def test_a_peer_keeps_its_access_across_moves():
    outcome = spill("allocate=100 peer allocate=100 use-last=9 peer check", FAKE_DEVICES="2")
    assert outcome.stats["moves"] > 0


def test_a_drain_that_does_not_finish_is_given_up():
    outcome = spill(
        "allocate=128 check persistent=1500 allocate=64 use-last-on-stream=20 report check", "--drain-timeout", "50ms"
    )
    assert outcome.outside == [0, 64]
    assert outcome.stats["drains_given_up"] == 1
    assert outcome.stderr.count("did not come to rest") == 1


def test_queries_answer_as_for_device_memory():
    outcome = spill("allocate=28 ask allocate=200 ask")
    assert (outcome.said["free"], outcome.said["total"]) == ([100, 0], [128, 128])


def test_every_way_of_finding_a_function_is_hooked():
    assert sum(spill("next lookups=100 check report", FAKE_VRAM_MIB="160").outside) >= 172


def test_an_idle_cache_is_emptied_before_anything_spills():
    script = "allocate=60 allocate=60 torch=60 check"
    outcome = spill(script)
    assert (outcome.stats["cache_flushes"], outcome.stats["peak_host_bytes"]) == (1, 0)
    assert spill(script, "--keep-cache").stats["peak_host_bytes"] > 0


def test_the_driver_gets_vram_that_it_needs_for_itself():
    assert sum(spill("allocate=240 array=64 check report", vram="auto", FAKE_VRAM_MIB="256").outside) >= 48


def test_hints():
    outcome = spill("allocate=64 vram-only=1 allocate=128 use-last=30 report vram-only=1 check")
    assert (outcome.outside[0], outcome.said["hint"]) == (0, [0, 3])
    assert spill("allocate=64 priority=12 allocate=128 use-last=30 report check").outside[0] == 0
    outcome = spill("allocate=32 read-only=1 " * 6 + "sweep=20 " * 12 + "check")
    assert outcome.stats["moved_out_bytes"] <= 2 * 192 * MIB < outcome.stats["moved_in_bytes"]


def test_a_destroyed_context_frees_its_memory():
    assert spill("allocate=200 release report").vram == 0


def test_past_the_host_limit_is_an_ordinary_error():
    outcome = spill("allocate=180 try=40 free-first try=40", "--host-limit", "64M")
    assert outcome.said["result"] == [2, 0]
    assert "--host-limit is 64" in outcome.stderr


def test_processes_share_the_host_limit_until_one_ends():
    os.mkfifo("hold")
    os.mkfifo("ready")
    script = (
        '"$0" allocate=192 report read crash <hold >ready & exec 3>hold 4<ready; read line <&4;'
        '"$0" try=192; exec 3>&-; wait; "$0" try=192'
    )
    result = run("run", "--vram", "128M", "--host-limit", "100M", "--", "sh", "-c", script, PROGRAM)
    assert result.stdout == "result=2\nresult=0\n"


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ({"FAKE_VMM": "0"}, "no virtual memory management"),
        ({"FAKE_DRIVER_VERSION": "12020"}, "older than CUDA 12.5"),
        ({"FAKE_INTEGRATED": "1"}, "its memory is the host's RAM already"),
    ],
)
def test_a_card_that_cannot_spill_is_named_and_the_program_runs(card, cause):
    outcome = spill("allocate=200 allocate=8 check report", **card)
    assert outcome.stderr.count(cause) == 1
    assert outcome.outside == [0, 0]


def test_the_summary_outlasts_a_crash_and_the_status_passes_through():
    result = run("run", "--vram", "64M", PROGRAM, "allocate=100", "crash")
    assert result.returncode == -6
    assert "the peak was 100 MiB" in result.stderr


def test_under_record_moves_are_not_blamed_on_the_program():
    script = LONG_LOOP + "sweep=20 " * 4 + "check"
    outcome = spill(script, "-o", "trace.unstall", "--connections", "4", command="record", UNSTALL_CUPTI=CUPTI)
    report = ask("report", "trace.unstall", "--all")
    assert outcome.stats["moves"] > 0
    assert report["totals"]["copies"] == codes(report)["spilling"]
    assert report["totals"]["kernels"] > 144
    assert "unstall_compare" not in json.dumps(report)
    assert not {"alloc-churn", "pageable-copy"} & {each["kind"] for each in report["findings"]}


@pytest.mark.parametrize("words", [["--vram", "6"], ["--vram", "lots"], ["--host-limit", "1G"], ["--connections", "0"]])
def test_bad_options_stop_before_the_program_starts(words):
    result = run("run", *words, "--", "touch", "ran")
    assert (result.returncode, os.listdir()) == (2, [])


def test_a_program_without_cuda_runs_as_it_is():
    script = "echo $CUDA_DEVICE_MAX_CONNECTIONS; exit 7"
    result = subprocess.run(
        [UNSTALL, "run", "--vram", "auto", "--connections", "32", "sh", "-c", script], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (7, "32\n")
    assert "never used CUDA" in result.stderr


class TestEstimate:
    @pytest.fixture(autouse=True)
    def trace(self, in_empty_folder):
        script = "allocate=240 allocate=240" + " sweep=1" * 12
        run("record", "-o", "trace", "--no-report", "--", PROGRAM, *script.split(), env={"UNSTALL_CUPTI": CUPTI})

    def test_the_range_follows_the_excess_and_the_link(self):
        estimate = ask("whatif", "trace", "--vram", "240M")
        vram, step = estimate["vram"], estimate["measured_unrecorded_ms"]
        crossing = 240 * MIB / 48e6
        assert (vram["peak_bytes"], vram["link_gb_s"]) == (480 * MIB, 48)
        assert (vram["least_ms"], vram["most_ms"]) == pytest.approx(
            (max(step, crossing), step + 6 * crossing), rel=0.01
        )
        assert vram["least_ms"] < estimate["predicted_unrecorded_ms"] < vram["most_ms"]
        assert "240 MiB is in host RAM" in run("whatif", "trace", "--vram", "240M").stdout

    def test_a_pool_that_was_sized_by_the_card_is_refused(self):
        run("record", "-o", "pool", "--", PROGRAM, "allocate=768", "sweep=1", env={"UNSTALL_CUPTI": CUPTI})
        result = run("whatif", "pool", "--vram", "256M")
        assert (result.returncode, "PREALLOCATE=false" in result.stderr) == (2, True)

    def test_what_fits_costs_nothing(self):
        estimate = ask("whatif", "trace", "--vram", "1G")
        assert estimate["vram"]["least_ms"] == estimate["vram"]["most_ms"] == estimate["predicted_unrecorded_ms"]


@pytest.mark.parametrize(
    ("trace", "size", "cause"),
    [
        (pair("fuse.before"), "1G", "has none"),
        (pair("fuse.before"), "auto", "give --vram a size"),
    ],
)
def test_no_estimate_is_made_without_knowing_the_need(trace, size, cause):
    result = run("whatif", trace, "--vram", size)
    assert (result.returncode, cause in result.stderr) == (2, True)
