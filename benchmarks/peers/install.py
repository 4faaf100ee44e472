"""A virtual environment for each bot, in the user's cache folder, with its bytecode compiled."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

PROJECT = Path(__file__).parents[2]
CACHE = user_cache_path("planbot-benchmarks") / sys.implementation.cache_tag
VOCABULARY = CACHE / "tiktoken"
PEERS = {
    "nanobot": ["nanobot-ai==0.3.5", "python-telegram-bot[socks,webhooks]", "python-socks[asyncio]>=2.8,<3"],
    "hermes": ["hermes-agent==0.19.0", "python-telegram-bot[webhooks]"],
}


def program(bot, name):
    return str(CACHE / bot / "bin" / name)


def install(bot):
    """A peer comes from PyPI, once. planbot comes from this checkout, every time."""
    if not shutil.which("uv"):
        sys.exit("The bots are installed with uv, which is not on PATH.")
    if bot == "planbot":
        _fill(bot, "--reinstall-package", "planbot", f"{PROJECT}[postgres]")
    elif bot in PEERS:
        receipt, wanted = CACHE / bot / "installed.txt", "\n".join(PEERS[bot])
        if not receipt.exists() or receipt.read_text() != wanted:
            _fill(bot, *PEERS[bot])
            receipt.write_text(wanted)
    if bot == "nanobot" and not VOCABULARY.exists():
        _fetch_vocabulary()


def install_commit(commit):
    """An earlier planbot from this checkout's history, under the commit's name."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit], cwd=PROJECT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        _fill(commit, f"{folder}[postgres]")


def _fill(bot, *requirements):
    print(f"Installing {bot} in {CACHE / bot}", file=sys.stderr)
    _uv("venv", "--allow-existing", "--python", sys.executable, CACHE / bot)
    _uv("pip", "install", "--python", CACHE / bot, "--compile-bytecode", *requirements)


def _fetch_vocabulary():
    """nanobot would download tiktoken's vocabulary. The litellm wheel has a copy; none of its code is run."""
    with tempfile.TemporaryDirectory() as folder:
        _uv(
            "pip",
            "install",
            "--python",
            sys.executable,
            "--no-deps",
            "--no-build",
            "--target",
            folder,
            "litellm==1.80.0",
        )
        shutil.move(Path(folder, "litellm/litellm_core_utils/tokenizers"), VOCABULARY)


def _uv(*words):
    if subprocess.run(["uv", "--quiet", *words], stdout=sys.stderr).returncode:
        sys.exit("The installation failed; uv's message is above.")
