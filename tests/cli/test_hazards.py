"""What programs do beside spilling and prewarming, and what must not come of it: a lost write, a hang or a crash."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import test_vram
from conftest import BUILD, CUPTI, run

FAKE = BUILD / "fake"
PROGRAM = str(FAKE / "fake_hazard_program")
TOO_LARGE = "allocate=32 " * 6
STOOD_DOWN = "stays where it was allocated"


def spill(script, *options, **settings):
    return test_vram.spill(script, *options, program=PROGRAM, **settings)


@pytest.mark.parametrize("plug_in", ["linked", "looking-up"])
def test_a_plug_in_that_passes_the_shim_by_loses_no_write(plug_in):
    assert STOOD_DOWN not in spill(f"{TOO_LARGE} {plug_in}=0 check").stderr
    said = spill(f"{TOO_LARGE} {plug_in}=1 check").stderr
    assert said.count(STOOD_DOWN) == said.count("RTLD_DEEPBIND") == 1


def test_a_write_that_nothing_can_see_faults_during_a_move():
    result = run("run", "--vram", "128M", "--", PROGRAM, *f"{TOO_LARGE} stray sweep=20 sweep=20 check".split())
    assert result.returncode == -signal.SIGABRT
    assert "is not mapped" in result.stderr


def test_a_write_to_memory_with_a_read_only_hint_is_kept():
    loop = "sweep=20 " * 6
    stats = spill("allocate=32 read-only=1 " * 6 + f"{loop} upload=42 {loop} upload=43 {loop} check").stats
    assert stats["moved_out_bytes"] < 0.6 * stats["moved_in_bytes"]


def test_the_comparison_compiles_while_a_constructor_calls_cuda():
    stats = spill("allocate=16 " * 24 + "constructors=12 check", FAKE_COMPILER=str(FAKE / "libnccl.so")).stats
    assert stats["moved_out_bytes"] < 0.5 * stats["moved_in_bytes"]


def test_a_thread_that_is_cancelled_in_a_copy_leaves_the_barrier():
    stats = spill(f"allocate=8 cancel {TOO_LARGE} sweep=20 sweep=20 sweep=20 check").stats
    assert (stats["moves"] > 0, stats["drains_given_up"]) == (True, 0)


def test_a_capture_ends_with_its_stream():
    outcome = spill(f"capture-and-destroy {TOO_LARGE} sweep=20 sweep=20 sweep=20 check free report")
    assert (outcome.stats["moves"] > 0, outcome.vram) == (True, 0)


def test_a_capture_that_stays_open_is_named():
    outcome = spill(f"capture sleep=60 {TOO_LARGE} free", "--drain-timeout", "10ms")
    assert outcome.stderr.count("a graph capture has been open") == 1


def test_freeing_waits_for_a_peers_kernel():
    assert spill("allocate=8 check free-under-peer report", FAKE_DEVICES="2").vram == 0


def test_a_copy_between_devices_needs_no_peer_access():
    assert spill("allocate=4 copy-across check", FAKE_DEVICES="2").stats["peak_bytes"] == 8 << 20


def test_a_pool_counts_what_is_served_in_its_name():
    said = spill("use-pool=10 pool trim-pool pool").said
    assert (said["used"], said["most_used"], said["reserved"]) == ([10, 10], [20, 10], [20, 10])


@pytest.mark.parametrize(
    ("sign", "result"),
    [("", 2), ("stream", 0), ("capture-and-destroy use-last=1", 0)],
    ids=["none", "stream", "capture"],
)
def test_pytorch_is_not_refused_where_it_may_be_filling_a_private_pool(sign, result):
    assert spill(f"allocate=100 {sign} private-pool=40").result == result


@pytest.mark.parametrize("end", ["destroy", "detach"])
def test_a_context_takes_its_memory_with_it(end):
    assert spill(f"allocate=200 check {end} vram").vram == 0


def test_what_a_graph_uses_most_is_kept_in_vram():
    said = spill(f"{TOO_LARGE} report graph=3 replay=6 report redirect=1 replay=6 report check").said["outside"]
    assert (said[0][:2], said[1][:2], said[2][1]) == ([32, 32], [0, 32], 0)


def test_a_tensor_is_staged_whole_where_smaller_ones_lay_before():
    outcome = spill("reuse=8", "--keep-cache")
    assert (outcome.said["reread_in_place"][-3:], outcome.reports) == ([0, 0, 0], 8 * 16)


class TestSharing:
    @staticmethod
    def spill(script, *options, **settings):
        return test_vram.spill(script, *options, program=str(FAKE / "fake_sharing_program"), **settings)

    @pytest.mark.parametrize("memory", ["allocate=80", "small=3 small=5", "allocate=128 allocate=70"])
    def test_another_process_opens_a_legacy_handle(self, memory):
        outcome = self.spill(f"{memory} share share spawn=1 allocate=128 use-last=9 report check")
        assert (outcome.said["result"], outcome.opened, outcome.outside[-2]) == ([0, 0], 0, 0)

    def test_a_handle_that_cannot_be_opened_is_an_error(self):
        assert self.spill("allocate=8 share visit free-last spawn=0").said["opened"] == [201, 400]
        assert self.spill("visit").opened == 400

    def test_what_does_not_fit_cannot_be_shared(self):
        outcome = self.spill("allocate=200 share allocate=64 use-last=9 report check")
        assert (outcome.result, outcome.outside[1]) == (2, 0)
        assert "raise --vram" in outcome.stderr

    @pytest.mark.parametrize("fabric", ["0", "1"])
    def test_one_large_handle_spills_in_chunks(self, fabric):
        outcome = self.spill("pool=320 use-last=9 report check unmap report", FAKE_FABRIC=fabric)
        assert (sum(outcome.said["outside"][0]), outcome.said["outside"][0][-1], outcome.vram) == (192, 0, 0)

    def test_a_large_handle_is_joined_to_be_exported(self):
        outcome = self.spill("pool=96 allocate=128 use-last=9 export use-last=9 report check unmap")
        assert (outcome.result, outcome.outside[:3]) == (0, [0, 0, 0])
        assert self.spill("handle=96 export").result == 0
        assert self.spill("pool=160 export check").result == 2

    @pytest.mark.parametrize("odds", [2, 3, 5, 8])
    def test_a_join_that_fails_is_undone(self, odds):
        assert self.spill(f"pool=96 failures={odds} export export export failures=0 export check").result == 0

    def test_xla_is_told_of_host_ram_unless_it_would_take_it_all(self):
        assert self.spill("xla", "--host-limit", "1G").total == 128 + 1024
        assert self.spill("xla", "--host-limit", "1G", XLA_PYTHON_CLIENT_PREALLOCATE="true").total == 128


LIFETIMES = FAKE / "fake_lifetime_program"
PLUG_IN = FAKE / "libconstructing.so"
VRAM, PREWARM = ["--vram", "24M"], ["--prewarm", "plan"]
MODES = {
    "vram": ["run", *VRAM],
    "overlap": ["run", *VRAM, "--overlap"],
    "prewarm": ["run", *PREWARM],
    "both": ["run", *VRAM, *PREWARM],
    "record": ["record", "--no-report"],
    "all": ["record", "--no-report", "--counters", *VRAM, *PREWARM],
}


@pytest.mark.parametrize("mode", MODES)
def test_random_lives_end_well(mode, monkeypatch):
    monkeypatch.setenv("UNSTALL_CUPTI", CUPTI)
    monkeypatch.setenv("FAKE_COMPILER", str(FAKE / "libc10_cuda.so"))
    # The plan also names a library that never comes, so its thread keeps using the loader.
    script = '"$0" context plug-in; "$1" 1; "$1" 2'
    programs = [FAKE / "fake_code_program", LIFETIMES]
    run(
        "record",
        "-o",
        "first.unstall",
        "--",
        "sh",
        "-c",
        script,
        *programs,
        env={"FAKE_PLUG_IN": str(FAKE / "libnccl.so")},
    )
    assert run("plan", "first.unstall", "-o", "plan").returncode == 0

    def failure(seed):
        output = ["-o", f"{seed}.unstall"] if MODES[mode][0] == "record" else []
        result = run(*MODES[mode], *output, "--", LIFETIMES, seed, PLUG_IN, timeout=60)
        return result.returncode and (seed, result.returncode, result.stderr)

    with ThreadPoolExecutor(4) as pool:
        assert list(filter(None, pool.map(failure, range(int(os.environ.get("UNSTALL_SOAK_SEEDS", 20)))))) == []
