"""The script that fetches a pip build's libraries, with stand-ins for apt."""

import os
import subprocess

from conftest import ROOT


def test_libraries_unpack_for_a_user_without_a_name(tmp_path):
    """As under `docker run --user`, where `id -un` fails."""
    stand_ins = {
        "id": "exit 1",
        "whoami": "exit 1",
        "apt-cache": "echo '  Depends: libfmt9'",
        "apt-get": 'for word; do case $word in lib*) touch "$word.deb";; esac; done',
        "dpkg": 'touch "$2.unpacked"',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    folder = tmp_path / "debian"
    settings = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run([ROOT / "scripts/libraries", folder], env=settings, check=True)
    assert (folder / "libfmt-dev.deb.unpacked").exists()
    assert (folder / "libfmt9.deb.unpacked").exists()
