"""Spilling and prewarming beside what real programs do. Run with scripts/test-gpu."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_fixes_on_gpu import fixed, run
from test_on_gpu import PROGRAMS, UNSTALL, python

MIB = 1 << 20

COMPILED = """
import sys, torch
torch.manual_seed(0)
layers = [part for _ in range(6) for part in (torch.nn.Linear(2048, 2048), torch.nn.GELU())]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
compiled = torch.compile(model, mode=sys.argv[1])
for _ in range(6):
    optimizer.zero_grad()
    loss = compiled(torch.randn(4096, 2048, device="cuda")).square().mean()
    loss.backward()
    optimizer.step()
    print(loss.item())
"""

LAYERS = """
import torch
torch.manual_seed(0)
torch.set_default_dtype(torch.bfloat16)
torch.set_default_device("cuda")
layers = [part for _ in range(24) for part in (torch.nn.Linear(4096, 4096), torch.nn.LayerNorm(4096))]
model = torch.nn.Sequential(*layers).requires_grad_(False)
for step in range(30):
    if step == 15:
        for weight in model.parameters():
            weight.mul_(1.5)
    print(model(torch.randn(2048, 4096))[:, :64].double().sum().item())
"""

JAX = """
import jax, jax.numpy as jnp, numpy as np
random = np.random.default_rng(0)
weights = [jnp.asarray(random.standard_normal((2048, 2048), np.float32) / 45) for _ in range(8)]
def loss_of(weights, x):
    for weight in weights:
        x = jnp.tanh(x @ weight)
    return jnp.square(x).mean()
@jax.jit
def step(weights, x):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x)
    return [weight - 10 * gradient for weight, gradient in zip(weights, gradients)], loss
x = jnp.asarray(random.standard_normal((2048, 2048), np.float32))
for _ in range(6):
    weights, loss = step(weights, x)
    print(float(loss))
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def alone_and_spilled(budget, *command, options=(), **alone_environment):
    with ThreadPoolExecutor() as pool:
        alone = pool.submit(run, *command, **alone_environment)
        result, stats = fixed(["--vram", budget, *options], *command)
    assert (alone.result().returncode, result.returncode) == (0, 0)
    assert "stays where it was allocated" not in result.stderr
    print(alone.result().stdout, result.stdout)
    return alone.result().stdout, result.stdout, stats["vram"]


def hazard(case, *options):
    plug_in = str(PROGRAMS / "add_one.so")
    result, stats = fixed(["--vram", "128M", *options], PROGRAMS / "hazards", case, PLUG_IN=plug_in)
    assert result.returncode == 0
    return result.stderr, stats["vram"]


def test_a_read_only_hint_spares_write_backs_and_loses_no_write():
    stats = hazard("hints")[1]
    assert stats["moved_out_bytes"] < 0.5 * stats["moved_in_bytes"]


def test_a_drain_is_given_up_beside_a_persistent_kernel():
    assert hazard("persistent", "--drain-timeout", "200ms")[1]["drains_given_up"] > 0


def test_a_capture_ends_with_its_stream():
    assert hazard("capture")[1]["moves"] > 0


def test_a_pool_counts_what_is_served_in_its_name():
    assert hazard("pool")[1]["peak_bytes"] == 32 * MIB


def test_a_large_handle_is_joined_to_be_exported():
    assert hazard("handle")[1]["moves"] > 0


def test_spilling_stands_down_for_a_deep_bound_runtime():
    assert "add_one.so calls dlsym past unstall" in hazard("deep")[0]


def test_jax_spills_with_its_defaults():
    *outputs, stats = alone_and_spilled("320M", *python(JAX), XLA_PYTHON_CLIENT_PREALLOCATE="false")
    alone, spilled = ([float(line) for line in output.split()] for output in outputs)
    # Each process tunes its own kernels, which round differently.
    assert spilled == pytest.approx(alone, rel=1e-2)
    assert (len(spilled), stats["peak_host_bytes"] > 50 * MIB) == (6, True)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_torch_compile_gives_the_same_losses(mode):
    alone, spilled, stats = alone_and_spilled("600M", *python(COMPILED), mode)
    assert spilled == alone
    assert stats["peak_host_bytes"] > 100 * MIB


def test_overlap_gives_the_same_bits_and_sees_changed_weights():
    alone, spilled, stats = alone_and_spilled("720M", *python(LAYERS), options=["--overlap"])
    assert spilled == alone
    assert stats["redirected_launches"] > 20


VRAM, PREWARM = ["--vram", "24M"], ["--prewarm", "plan"]
MODES = {
    "vram": ["run", *VRAM],
    "overlap": ["run", *VRAM, "--overlap"],
    "prewarm": ["run", *PREWARM],
    "record": ["record", "--no-report"],
    "all": ["record", "--no-report", *VRAM, *PREWARM],
    "watch": ["watch"],
}


@pytest.mark.parametrize("mode", MODES)
def test_random_lives_end_well(mode):
    """UNSTALL_SOAK_SEEDS says how many."""
    program = PROGRAMS / "lifetime_program"
    run(UNSTALL, "record", "-o", "first.unstall", "--no-report", "--", "sh", "-c", '"$0" 1 & "$0" 2; wait', program)
    assert run(UNSTALL, "plan", "first.unstall", "-o", "plan").returncode == 0

    def status(seed):
        output = ["-o", f"{seed}.unstall"] if MODES[mode][0] == "record" else []
        return run(UNSTALL, *MODES[mode], *output, "--", program, str(seed)).returncode

    seeds = range(int(os.environ.get("UNSTALL_SOAK_SEEDS", 10)))
    with ThreadPoolExecutor(8) as pool:
        assert {seed: code for seed, code in zip(seeds, pool.map(status, seeds), strict=True) if code != 0} == {}
