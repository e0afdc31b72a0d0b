"""The hook, in the CPU builds of PyTorch and JAX, where the CPU stands in for the GPU."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from conftest import CUPTI, ROOT, run

PYTHON = ROOT / ".deps/torch/bin/python"
needs_torch = pytest.mark.skipif(not PYTHON.exists(), reason="scripts/setup installs PyTorch only with micromamba")

TRAINING = """
import json, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolve = nn.Conv2d(3, 8, 3)
        self.attend = nn.MultiheadAttention(8, 2)
        self.head = nn.Linear(8 * 36, 4)

    def forward(self, x):
        x = self.convolve(x)
        seen.update(inner=str(x.dtype), nhwc=x.is_contiguous(memory_format=torch.channels_last))
        tokens = x.view(len(x), -1).view(len(x), 36, 8)
        mixed, weights = self.attend(tokens, tokens, tokens)
        seen["weights"] = list(weights.shape)
        return self.head(mixed.flatten(1))

seen = {}
model = Net()
optimizer = torch.optim.AdamW(model.parameters() OPTIMIZER)
loader = DataLoader(TensorDataset(torch.randn(16, 3, 8, 8), torch.zeros(16).long()), batch_size=4 LOADER)
for x, y in loader:
    out = model(x)
    nn.functional.cross_entropy(out, y).backward()
    optimizer.step()
seen.update(outer=str(out.dtype), fused=optimizer.param_groups[0]["fused"], workers=loader.num_workers > 0,
            pinned=loader.pin_memory, benchmark=torch.backends.cudnn.benchmark)
print(json.dumps(seen))
"""
ALL = "half,tf32,channels-last,attention,fused-optimizer,workers,pin,cudnn-benchmark"


def apply(remedies, source, python=PYTHON, env=None):
    Path("train.py").write_text(textwrap.dedent(source))
    result = run("run", "--apply", remedies, "--stats", "stats.json", "--", python, "train.py", env=env)
    assert result.returncode == 0, result.stderr
    return result, {each["name"]: each for each in json.loads(Path("stats.json").read_text())["remedies"]}


@needs_torch
def test_each_remedy_takes_effect_and_the_program_sees_its_own_types():
    result, effects = apply(ALL, TRAINING.replace("OPTIMIZER", "").replace("LOADER", ""))
    assert all(effect["applied"] for effect in effects.values()), effects
    assert json.loads(result.stdout) == {
        "inner": "torch.bfloat16",
        "nhwc": True,
        "weights": [36, 4, 4],
        "outer": "torch.float32",
        "fused": True,
        "workers": True,
        "pinned": True,
        "benchmark": True,
    }


@needs_torch
def test_what_the_program_sets_on_purpose_stays():
    source = TRAINING.replace("OPTIMIZER", ", foreach=True").replace("LOADER", ", num_workers=0, pin_memory=False")
    source = source.replace("seen = {}", "seen = {}; torch.backends.cudnn.benchmark = False")
    source = source.replace("out = model(x)", "with torch.autocast('cpu'): out = model(x)")
    result, effects = apply("half,fused-optimizer,workers,pin,cudnn-benchmark", source)
    assert not any(effect["applied"] for effect in effects.values())
    assert "workers never took effect: the program sets num_workers itself" in result.stderr
    seen = json.loads(result.stdout)
    assert [seen[key] for key in ("fused", "workers", "pinned", "benchmark")] == [None, False, False, False]


@needs_torch
def test_settings_in_a_branch_that_is_not_taken_are_not_the_programs():
    unused = ", **(dict(num_workers=8, pin_memory=True) if False else {})"
    result, effects = apply("workers,pin", TRAINING.replace("OPTIMIZER", "").replace("LOADER", unused))
    assert [effect["applied"] for effect in effects.values()] == [True, True], result.stderr


@needs_torch
def test_a_model_is_compiled_and_still_saves_under_its_own_names():
    source = """
        import torch
        class Net(torch.nn.Linear):
            def forward(self, x):
                return x + (1 if torch.compiler.is_compiling() else 0)
        torch._dynamo.backends.registry._lazy_import()
        torch._TorchCompileInductorWrapper.__call__ = lambda self, graph, inputs, **_: graph
        model = Net(2, 2)
        print(model(torch.zeros(1)).item(), list(model.state_dict()))
        torch.save(model, "model.pt")
    """
    result, effects = apply("compile", source.replace("import torch\n", "import torch, torch._dynamo\n", 1))
    assert result.stdout == "1.0 ['weight', 'bias']\n" and effects["compile"]["applied"]
    assert b"unstall" not in Path("model.pt").read_bytes()


@needs_torch
def test_try_times_and_checks_a_real_program():
    source = """
        import time, torch
        class Slow(torch.utils.data.Dataset):
            def __len__(self): return 10**6
            def __getitem__(self, index):
                time.sleep(0.04)
                return torch.full([4], index / 100)
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for batch in torch.utils.data.DataLoader(Slow()):
            time.sleep(0.04)
            model(batch).square().mean().backward()
            optimizer.step()
    """
    Path("train.py").write_text(textwrap.dedent(source))
    result = run("try", "--json", "--only", "workers", "--", PYTHON, "train.py", timeout=300)
    found = json.loads(result.stdout)
    assert found["best"] == ["workers"] and found["trials"][1]["drift"] == 0, result.stderr
    assert (found["edits"][0]["source"], found["edits"][0]["how"][:16]) == ("train.py:10", "Add num_workers=")


@needs_torch
def test_jax_multiplies_in_half_and_the_program_sees_its_own_types():
    source = """
    import json, re, jax, jax.numpy as jnp
    def loss(w, x, **exact):
        x = jax.lax.conv(x, w[:1, :1, None, None], (1, 1), "SAME", **exact)[:, 0]
        step = lambda state, rows: (jax.vmap(lambda row: jnp.matmul(w, row, **exact))(jnp.tanh(state + rows)), None)
        return jax.lax.scan(step, x[0], x)[0].var()
    def products(function):
        return sorted(set(re.findall(r":(\\w+)\\S+ = (?:dot|conv)_general", str(jax.make_jaxpr(function)(w, x)))))
    w, x = jax.random.normal(jax.random.key(0), (8, 8)) / 4, jax.random.normal(jax.random.key(1), (3, 1, 4, 8))
    half, exact = jax.grad(loss), jax.grad(lambda w, x: loss(w, x, precision="highest"))
    error = jnp.linalg.norm(jax.jit(half)(w, x) - exact(w, x)) / jnp.linalg.norm(exact(w, x))
    sums = products(lambda w, x: w[0] @ w[1])
    print(json.dumps([float(error), products(half), products(exact), sums, str(half(w, x).dtype)]))
    """
    result, effects = apply("half", source)
    error, *types = json.loads(result.stdout)
    assert types == [["bf16"], ["f32"], ["f32"], "float32"] and 0 < error < 0.03
    assert effects["half"]["applied"]


@needs_torch
@pytest.mark.parametrize(
    "choice, reason",
    [
        ("x.astype('bfloat16') @ x.astype('bfloat16')", "in half precision itself"),
        ("jax.config.update('jax_default_matmul_precision', 'float32')", "sets the precision"),
        ("x = x[0]", "nothing that it applies to"),
    ],
)
def test_jax_keeps_the_precision_that_the_program_chose(choice, reason):
    result, effects = apply("half", f"import jax\nx = jax.numpy.full((1, 1), 257.0)\n{choice}\nprint((x @ x).item())")
    assert float(result.stdout) == 257 * 257
    assert not effects["half"]["applied"] and reason in effects["half"]["reason"]


@needs_torch
@pytest.mark.parametrize(
    "wait", ["[float(each) for each in sums]", "sums[0].block_until_ready()", "jax.block_until_ready(sums[0])"]
)
def test_a_step_of_jax_ends_where_it_waits(wait, monkeypatch):
    source = f"""
    import time, jax
    time.monotonic_ns = lambda: now
    step = jax.jit(lambda x: ((x @ x).sum(), x.sum(), x.max()))
    for now in range(10**9, 3 * 10**9, 10**8):
        sums = step(jax.numpy.ones((4, 4)))
        while not all(each.is_ready() for each in sums): pass
        {wait}
    """
    Path("train.py").write_text(textwrap.dedent(source))
    monkeypatch.setenv("UNSTALL_CUPTI", CUPTI)
    found = json.loads(run("try", "--json", "--only", "pin", "--", PYTHON, "train.py").stdout)
    assert found["baseline_ms"] == 100


def test_nothing_is_loaded_without_a_framework_and_the_users_sitecustomize_runs():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("MINE = 1")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    source = "import sys, sitecustomize; print(sitecustomize.MINE, [m for m in sys.modules if 'unstall' in m])"
    result, _ = apply("half", source, "venv/bin/python", {"PYTHONPATH": "site"})
    assert result.stdout == "1 []\n"
    assert "half never took effect: no process imported PyTorch" in result.stderr


@pytest.mark.parametrize("command", ["run", "record", "watch"])
def test_a_variable_is_set_unless_the_user_has(command):
    show = ["--apply", "connections", "--", "printenv", "CUDA_DEVICE_MAX_CONNECTIONS"]
    assert run(command, *show).stdout == "32\n"
    result = run(command, *show, env={"CUDA_DEVICE_MAX_CONNECTIONS": "1"})
    assert result.stdout == "1\n" and "is set already" in result.stderr
