"""Index a copy of Python's standard library: the time, the memory, and the time to update one file."""

import asyncio
import resource
import shutil
import sysconfig
import tempfile
import time
from pathlib import Path

from bot.config.schema import Config
from bot.integrations.graph.graphs import Graphs


async def main(home: Path) -> None:
    root = home / "lib"
    shutil.copytree(sysconfig.get_path("stdlib"), root, ignore=shutil.ignore_patterns("site-packages", "__pycache__"))
    graphs = Graphs(Config(workspace=root, state_dir=home / "state"))
    for label in ("first index", "one file changed"):
        started = time.perf_counter()
        answer = await graphs.ask(root, (), "status", "", root, 2000)
        print(f"{label}: {time.perf_counter() - started:.2f} s\n{answer.text}")
        (root / "argparse.py").touch()
    parser = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"parser: {parser.ru_utime + parser.ru_stime:.1f} s of CPU, {parser.ru_maxrss / 1024:.0f} MB at most")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder).resolve()))
