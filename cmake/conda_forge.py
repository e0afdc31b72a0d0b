"""Unpacks a compiler and the libraries of a build from conda-forge, with no root: conda_forge.py FOLDER"""

import asyncio
import platform
import sys

from rattler import VirtualPackage, install, solve

ARCH = platform.machine().removeprefix("x86_")
TOOLS = [f"gxx_impl_linux-{ARCH}=14", f"sysroot_linux-{ARCH}=2.28"]
LIBRARIES = ["cli11<3", "fmt<13", "simdjson<5", "nlohmann_json<4", "isa-l", "zstd-static", "libsqlite", "elfutils"]
LIBRARIES += ["libarchive<4", "libvulkan-headers"]


async def unpack(folder: str) -> None:
    packages = await solve(["conda-forge"], TOOLS + LIBRARIES, virtual_packages=VirtualPackage.detect())
    await install(packages, folder, show_progress=False)


asyncio.run(unpack(sys.argv[1]))
