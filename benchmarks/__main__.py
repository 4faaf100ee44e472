"""planbot, nanobot and hermes-agent against the same fake Telegram and scripted model. Prints a Markdown table.

Run as `python -m benchmarks`. It needs Linux, uv, and a network namespace to keep the peers off the internet.
"""

import argparse
import os
import platform
import sys

from benchmarks.peers import isolation
from benchmarks.peers.bots import BOTS
from benchmarks.peers.install import PEERS, install
from benchmarks.peers.lab import BotFailed, laboratory, run
from benchmarks.peers.measures import MEASURES
from benchmarks.peers.table import comparison

NOT_ISOLATED = (
    "The peers call outside hosts, so they run only in a network namespace, and `unshare --net` is not allowed here. "
    "Allow user namespaces, or leave the peers out with `--bots planbot relay`."
)


def read_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--bots", nargs="+", choices=BOTS, default=list(BOTS))
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--messages", type=int, default=40, help="messages timed for delay and CPU (%(default)s)")
    parser.add_argument("--starts", type=int, default=3, help="starts timed (%(default)s)")
    parser.add_argument("--plans", type=int, default=10, help="whole plans timed (%(default)s)")
    parser.add_argument("--cap", type=float, default=75, help="seconds after which a burst is given up (%(default)s)")
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.messages < 2 or min(options.starts, options.plans) < 1 or options.cap <= 0:
        parser.error("it takes at least 2 messages, 1 start, 1 plan and a cap above 0")
    return options


async def compare(options):
    """Returns the exit status. Each measure goes through all the bots, so that they meet the same load."""
    figures, failures, load = {bot: {} for bot in options.bots}, [], os.getloadavg()[0]
    for measure in options.measures:
        for bot in figures:
            if measure in ("plan", "commands") and bot != "planbot":
                continue
            try:
                async with laboratory(BOTS[bot]) as lab:
                    result = await MEASURES[measure](lab, options)
                    figures[bot] |= result
            except BotFailed as failure:
                result = failure
                failures.append(f"{bot} ({measure})")
            print(f"{measure}, {bot}: {result}", file=sys.stderr)
    print(comparison(figures))
    print(f"\nPython {platform.python_version()}, {len(os.sched_getaffinity(0))} cores, load {load:.1f} at the start.")
    if failures:
        print(f"Failed: {', '.join(failures)}.")
    return int(bool(failures))


def main():
    if sys.platform != "linux":
        sys.exit("This benchmark needs Linux.")
    options = read_options()
    has_peers = any(bot in PEERS for bot in options.bots)
    if not options.installed:
        isolate = isolation.isolating_command()
        if has_peers and not isolate:
            sys.exit(NOT_ISOLATED)
        for bot in options.bots:
            install(bot)
        if isolate:
            os.execvp(isolate[0], [*isolate, sys.executable, "-m", "benchmarks", *sys.argv[1:], "--installed"])
    if has_peers and not isolation.is_isolated():
        sys.exit(NOT_ISOLATED)
    isolation.raise_loopback()
    sys.exit(run(compare(options)))


if __name__ == "__main__":
    main()
