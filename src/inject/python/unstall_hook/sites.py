"""Where in the user's code a call came from."""

from __future__ import annotations

import ast
import functools
import glob
import linecache
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

NOT_THE_USERS = (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(os.__file__), "<frozen")
LIBRARIES = {
    "transformers/trainer.py": "trainer",
    "transformers/generation/": "generate",
    "lightning/pytorch/trainer/": "lightning",
    "pytorch_lightning/trainer/": "lightning",
}


class Site(NamedTuple):
    place: str
    text: str


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back


@functools.cache
def package_folders() -> tuple[str, ...]:
    """Those that `pip install --target` has filled."""
    folders = [os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(":") if each]
    return tuple(f"{each}/" for each in folders if glob.glob(f"{glob.escape(each)}/*.dist-info"))


def is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    if file == "<string>":  # as of a dataclass's __init__
        return sys.argv[:1] == ["-c"]
    return "-packages/" not in file and not file.startswith(NOT_THE_USERS + package_folders())


def users_line() -> Site | None:
    frame = next(filter(is_users, frames()), None)
    if frame is None:
        return None
    file = frame.f_code.co_filename
    shown = file.removeprefix(os.getcwd() + "/")
    return Site(f"{shown}:{frame.f_lineno}", linecache.getline(file, frame.f_lineno).strip())


def driving_library() -> str:
    """The library whose loop is running, or nothing."""
    files = [frame.f_code.co_filename for frame in frames()]
    return next((name for part, name in LIBRARIES.items() if any(part in file for file in files)), "")


def is_spelled_out(keyword: str, value: object) -> bool:
    """Whether the user's call in progress gives this value as a constant. A variable's value is often a default."""
    frame = next(filter(is_users, frames()), None)
    if frame is None:
        return False
    calls = ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename))))
    return any(
        given.arg == keyword and isinstance(given.value, ast.Constant) and given.value.value == value
        for call in calls
        if isinstance(call, ast.Call) and call.lineno <= frame.f_lineno <= (call.end_lineno or 0)
        for given in call.keywords
    )
