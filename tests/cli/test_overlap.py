"""`run --vram --overlap` on the fake driver. The program fails if any result differs from what it works out itself."""

import pytest
from conftest import BUILD, run
from test_vram import MIB, spill

PROGRAM = str(BUILD / "fake/fake_layers_program")
WARM = "model=18 table steps=14 "
PREFETCHED = 8  # 16 MiB each: 6 over the budget, and 2 for the buffers


def overlap(script, *options):
    return spill(script + " report verify", "--overlap", *options, vram="198M", program=PROGRAM)


def test_prefetched_weights_are_spread_over_the_loop_and_nothing_else_moves():
    short, long = overlap(WARM), overlap(WARM + "steps=10")
    assert long.stats["redirected_launches"] - short.stats["redirected_launches"] >= 9 * PREFETCHED
    assert long.stats["prefetched_bytes"] <= (long.stats["redirected_launches"] + 3) * 16 * MIB
    pattern = "".join("o" if size else "." for size in long.outside * 2)
    assert (long.outside.count(16), "oo" in pattern, "..." in pattern) == (PREFETCHED, False, False)
    assert (long.peak, long.stats["peak_bytes"]) == (198, 294 * MIB)
    assert "--overlap copied another" in long.stderr


@pytest.mark.parametrize("weight", [6, 7, 8])
def test_a_stale_pointer_does_not_make_a_weight_be_copied_again_and_again(weight):
    """Of any three weights in a row, one is chosen at first."""
    stack = {"vram": "2400M", "program": str(BUILD / "fake/fake_stack_program"), "FAKE_VRAM_MIB": "4096"}
    stats = spill(f"model=12 stale={weight} steps=25", "--overlap", **stack).stats
    assert stats["redirected_launches"] > 150
    assert stats["prefetched_bytes"] <= (stats["redirected_launches"] + 15) * 128 * MIB


def test_nothing_is_redirected_without_the_flag():
    outcome = spill(WARM + "verify", vram="198M", program=PROGRAM)
    assert (outcome.stats["redirected_launches"], outcome.stats["prefetched_bytes"]) == (0, 0)
    assert "--overlap" not in outcome.stderr
    assert run("run", "--overlap", "--", "true").returncode == 2


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [(1, "results were not the same"), (2, "writes to that argument"), (3, "memory that its arguments do not name")],
)
def test_a_kernel_that_fails_its_trial_is_left_alone(flaw, reason):
    outcome = overlap(f"flaw={flaw} " + WARM)
    assert outcome.stats["redirected_launches"] == 0
    assert outcome.stderr.count(reason) == 1
    assert "--overlap redirected nothing" in outcome.stderr


def test_pinned_memory_among_the_arguments_matters_only_where_it_is_written():
    assert overlap("pass-pinned " + WARM).stats["redirected_launches"] > 5 * PREFETCHED
    writing = overlap("pass-pinned flaw=3 " + WARM)
    assert (writing.stats["redirected_launches"], writing.stderr.count("it writes to pinned")) == (0, 1)


def test_a_kernel_that_is_given_the_end_of_its_weights_is_left_alone():
    assert overlap("pass-end " + WARM).stats["redirected_launches"] == 0


def test_a_verified_kernel_that_starts_to_write_faults():
    result = run("run", "--vram", "198M", "--overlap", "--", PROGRAM, *(WARM + "flaw=2 steps=1").split())
    assert "a read-only mapping was written" in result.stderr


@pytest.mark.parametrize(
    "change",
    ["add", "add-on-new-stream", "add-unseen", "add-in-graph", "copy", "steps-on-new-stream=2", "vram-only=1"],
)
def test_a_change_to_the_weights_is_seen_and_prefetching_resumes(change):
    outcome = overlap(f"{WARM} {change} steps=30")
    assert outcome.stats["redirected_launches"] > 20 * PREFETCHED
    assert "may be wrong" not in outcome.stderr


def test_weights_that_the_loop_writes_unseen_are_never_read_stale():
    assert "may be wrong" not in overlap("write-unseen-in-loop=1 " + WARM + "steps=10").stderr


@pytest.mark.parametrize("in_stream_order", [0, 1])
def test_prefetched_weights_can_be_freed(in_stream_order):
    outcome = overlap(f"{WARM} free={in_stream_order} allocate=192 use-last=200")
    assert outcome.outside == [0]


def test_a_context_can_end_while_weights_are_prefetched():
    assert spill(WARM + "release", "--overlap", vram="198M", program=PROGRAM).stats["redirected_launches"] > 0


@pytest.mark.parametrize("odds", [20, 100, 500])
def test_failing_calls_cost_only_time(odds):
    assert overlap(f"model=18 failures={odds} steps=25 add steps=5 failures=0").peak <= 198
