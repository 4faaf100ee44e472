"""`python -m tests.lab [NAME…]`: planbot against a real Debian server. docs/lab.md describes it."""

import asyncio
import shlex
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

import click

from tests.lab import image
from tests.lab.bench import Bench
from tests.lab.guest import Guest
from tests.lab.scenarios import SCENARIOS

SCENARIO_SECONDS = 600


async def timed(name, work, folder):
    began, failure = time.monotonic(), ""
    try:
        async with asyncio.timeout(SCENARIO_SECONDS):
            await work
    except Exception:
        (folder / f"{name}.failure").write_text(failure := traceback.format_exc())
    print(f"{name:8} {'FAILED' if failure else 'ok':6} {time.monotonic() - began:4.0f} s", flush=True)
    print(failure[-3000:], end="", file=sys.stderr, flush=True)
    return not failure


async def run(guest, names, folder, keep):
    """Whether all passed. After a failure the next scenario gets a fresh guest."""
    passed = True
    for name in names:
        if not guest.running and not await timed("boot", guest.start(), folder):
            return False
        if not await timed(name, SCENARIOS[name](guest, Bench(guest, folder / name)), folder):
            passed = False
            (folder / f"{name}.journal").write_bytes((await guest.attempt("journalctl --no-pager")).stdout)
            shutil.copy(guest.serial, folder / f"{name}.serial")
            if keep:
                break
            guest.stop()
    return passed


@click.command(epilog="\b\n" + "\n".join(f"{name:8} {each.__doc__}" for name, each in SCENARIOS.items()))
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)), metavar="[NAME]...")
@click.option("--build", is_flag=True, help="Only build the image, if there is none.")
@click.option("--rebuild", is_flag=True, help="Build the image again first, as after a change of dependencies.")
@click.option("--keep", is_flag=True, help="Stop at the first failure, and leave the guest up until Ctrl-C.")
def main(names, build, rebuild, keep):
    """Run the named scenarios, or all, against a Debian guest under QEMU."""
    built = image.built(afresh=rebuild)
    if build:
        return print(built)
    image.program("qemu-system-x86_64")
    folder = Path(tempfile.mkdtemp(prefix="planbot-lab-"))
    print(f"Logs are in {folder}.", flush=True)
    guest = Guest(built, folder)
    try:
        passed = asyncio.run(run(guest, dict.fromkeys(names or SCENARIOS), folder, keep))
        if keep and guest.running:
            print(f"The guest is up until Ctrl-C:\n{shlex.join(guest.ssh())}", flush=True)
            while guest.running:
                time.sleep(1)
    finally:
        guest.stop()
    sys.exit(not passed)


if __name__ == "__main__":
    main()
