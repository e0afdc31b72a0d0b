import gzip
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("UNSTALL_BUILD", ROOT / "build"))
UNSTALL = str(BUILD / "bin/unstall")
DATA = ROOT / "tests/data"
CUPTI = str(BUILD / "fake/cupti/libcupti.so.13")

# A shell ignores SIGINT in its background jobs, and nohup SIGHUP. The programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def run(*words, env=None, **options):
    options.setdefault("timeout", 100)
    return subprocess.run(
        [UNSTALL, *map(str, words)], capture_output=True, text=True, env=os.environ | (env or {}), **options
    )


def ask(*words):
    result = run(*words, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def codes(report):
    return {warning["code"]: warning["count"] for warning in report["warnings"]}


def finding(report, kind):
    return next(each for each in report["findings"] if each["kind"] == kind)


def python_of(version):
    """UNSTALL_PYTHONS names a folder with a prefix for each, such as 3.12."""
    prefixes = Path(os.environ.get("UNSTALL_PYTHONS", Path.home() / ".pyenv/versions"))
    found = max(prefixes.glob(f"{version}*/bin/python3"), default=None)
    found = found or (not prefixes.exists() and shutil.which(f"python{version}"))
    return found or pytest.skip(f"Python {version} is not installed")


def pair(name):
    return DATA / "pairs" / f"{name}.json.gz"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", f"{tmp_path}-cache")


def write_hostile_trace(path):
    """Gives the name that a range and a kernel have in it."""
    name = "</script><img src=x onerror=alert(1)>'); DROP TABLE ranges; <!-- @DATA@"
    text = gzip.decompress(pair("fuse.before").read_bytes()).decode()
    Path(path).write_text(text.replace("interpolate", name).replace("sin_kernel_cuda", name))
    return name
