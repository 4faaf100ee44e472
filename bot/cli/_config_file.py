"""Writing the config: private from its first byte, whole or not at all, and with the old one kept."""

import os
import tempfile
import time
from pathlib import Path


def write_config(file: Path, text: str, state_dir: Path) -> Path | None:
    """Returns where the old one went. That is in `state_dir`, since no tool can read its secrets there."""
    file, backup = file.resolve(), None
    if file.exists():
        backup = _private_file(state_dir, time.strftime("config-%Y%m%d-%H%M%S-"), file.read_bytes())
    _private_file(file.parent, ".config-", text.encode()).replace(file)
    return backup


def try_folder(file: Path) -> None:
    """Raises OSError now, before anybody has answered a page of questions."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=file.resolve().parent).close()


def _private_file(folder: Path, prefix: str, content: bytes) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, prefix=prefix, suffix=".yaml", delete=False) as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    return Path(stream.name)
