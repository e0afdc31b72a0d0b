"""Reports and predictions from the `unstall` program, as the dictionaries that its --json prints."""

import json
import os
import subprocess
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any, cast

from unstall.results import Finding, Prediction, Report

__all__ = ["Finding", "Prediction", "Report", "UnstallError", "program", "report", "whatif"]

Traces = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class UnstallError(Exception):
    """`status` is the program's: 2 for a request that makes no sense, 3 for a trace that cannot be read."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def program() -> Path:
    """The program that was installed with this module, whether or not it is on the PATH."""
    # `pip install --target` moves it beside the module, and leaves its record pointing elsewhere.
    beside = Path(__file__).parents[1] / "bin/unstall"
    recorded = (Path(file.locate()) for file in metadata.files("unstall") or [] if file.match("bin/unstall"))
    found = beside if beside.is_file() else next(recorded, beside)
    if not found.is_file():
        raise UnstallError("the unstall program is missing; install the package again")
    return found.resolve()


def report(
    path: Traces, *, step: str | None = None, frame_ms: float | None = None, probe: str | os.PathLike[str] | None = None
) -> Report:
    """Why the GPU waits in a trace, in several, or in a folder of ranks."""
    return cast(Report, _ask("report", path, [], step, frame_ms, probe))


def whatif(
    path: Traces,
    fixes: str | Iterable[str],
    *,
    step: str | None = None,
    frame_ms: float | None = None,
    probe: str | os.PathLike[str] | None = None,
) -> Prediction:
    """The step time with these fixes applied together, such as ["graph@forward", "no-sync"]."""
    words = [f"--fix={fix}" for fix in ([fixes] if isinstance(fixes, str) else fixes)]
    return cast(Prediction, _ask("whatif", path, words, step, frame_ms, probe))


def _ask(
    command: str,
    traces: Traces,
    words: list[str],
    step: str | None,
    frame_ms: float | None,
    probe: str | os.PathLike[str] | None,
) -> Any:
    options = {"step": step, "frame-ms": frame_ms, "probe": probe and os.fspath(probe)}
    words += [f"--{name}={value}" for name, value in options.items() if value is not None]
    # Absolute, so that no name can pass for an option.
    paths = [os.path.abspath(each) for each in ([traces] if isinstance(traces, str | os.PathLike) else traces)]
    result = subprocess.run([program(), command, *paths, "--json", *words], capture_output=True, check=False)
    if result.returncode != 0:
        raise UnstallError(result.stderr.decode(errors="replace").strip().removeprefix("unstall: "), result.returncode)
    return json.loads(result.stdout)
