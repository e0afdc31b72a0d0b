"""Unpacks a compiler and the libraries of a build from conda-forge, with no root: conda_forge.py FOLDER"""

import asyncio
import json
import platform
import shutil
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

ARCH = platform.machine().removeprefix("x86_")
TOOLS = [f"gxx_impl_linux-{ARCH}=14", f"sysroot_linux-{ARCH}=2.28"]
LIBRARIES = ["cli11<3", "fmt<13", "simdjson<5", "nlohmann_json<4", "isa-l", "zstd-static", "libsqlite", "elfutils"]
LIBRARIES += ["libarchive<4", "libvulkan-headers"]


async def unpack(folder: str) -> None:
    packages = await solve(["conda-forge"], TOOLS + LIBRARIES, virtual_packages=VirtualPackage.detect())
    await install(packages, folder, show_progress=False)


def gather_licences(folder: Path) -> None:
    """They stay in the package cache when a package is installed."""
    for record in folder.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        licences = Path(package["extracted_package_dir"], "info/licenses")
        if licences.is_dir():
            shutil.copytree(licences, folder / "licences" / package["name"], dirs_exist_ok=True)


asyncio.run(unpack(sys.argv[1]))
gather_licences(Path(sys.argv[1]))
