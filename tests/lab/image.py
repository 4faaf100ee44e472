"""The guest's disk, kernel and keys: built once into the user's cache, and shared by every checkout."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CACHE = user_cache_path("planbot") / "lab"
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin:/sbin"
PACKAGES = {"debootstrap": "debootstrap", "mke2fs": "e2fsprogs", "qemu-system-x86_64": "qemu-system-x86"}


def program(name):
    if not (found := shutil.which(name, path=PATH)):
        sys.exit(f"The lab needs {name}: install {PACKAGES.get(name, name)}.")
    return found


def built(afresh=False):
    """The image's folder. Its name follows the recipe, so a changed recipe builds a new one."""
    recipe = [HERE / "build.sh", HERE / "init", *sorted(filter(Path.is_file, (HERE / "etc").rglob("*")))]
    folder = CACHE / hashlib.sha256(b"".join(file.read_bytes() for file in recipe)).hexdigest()[:12]
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if afresh or not (folder / "ready").exists():
            _build(folder)
    return folder


def _build(folder):
    if os.geteuid():
        sys.exit("Building the guest needs root, for debootstrap.")
    uv, log = program("uv"), CACHE / "build.log"
    program("debootstrap"), program("mke2fs")
    print(f"Building the guest. The log is {log}.", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    private = ["unshare", "--mount", "--propagation", "private", "--uts", "--pid", "--fork", "--kill-child"]
    commands = [
        [uv, "build", "--wheel", "--out-dir", folder],
        [uv, "export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes", "-qo", folder / "locked.txt"],
        ["nice", *private, "--mount-proc", HERE / "build.sh", folder],
    ]
    with log.open("w") as output:
        for command in commands:
            options = {"cwd": ROOT, "env": os.environ | {"PATH": PATH}, "stdout": output, "stderr": output}
            if subprocess.run(command, stdin=subprocess.DEVNULL, **options).returncode:
                sys.exit("The build failed:\n" + "\n".join(log.read_text().splitlines()[-20:]))
    (folder / "ready").touch()
