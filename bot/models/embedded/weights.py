"""Where the embedded model's file is, and getting it there from the hub or from a folder."""

import fcntl
import hashlib
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from bot.config.models import ModelConfig
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SIZES = {
    DEFAULT: "3.4 GB",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "0.7 GB",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "0.3 GB",
}
LIBRARIES = ("xllamacpp", "gguf", "huggingface_hub", "ml_dtypes", "safetensors")
QUANTISATIONS = ("q4_k_m", "q4_0", "q5_k_m", "q8_0")  # which of a repository's GGUF files to take
SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def is_ready(config: ModelConfig) -> bool:
    """Whether the model can start with no download, conversion or installation."""
    return all(map(find_spec, LIBRARIES)) and model_file(config).is_file()


def download_size(config: ModelConfig) -> str:
    """Such as "3.4 GB". For a repository other than ours this asks the hub, and gives "?" if that fails."""
    if config.path:
        return "0 GB"
    if (name := config.name or DEFAULT) in SIZES:
        return SIZES[name]
    try:
        return f"{sum(_wanted(name).values()) / 1e9:.1f} GB"
    except (Problem, ImportError):
        return "?"


def prepare(config: ModelConfig) -> Path:
    """Download and convert whatever is missing, with progress on stderr. Blocks until it is done."""
    require_runtime()
    target = model_file(config)
    if target.is_file():
        return target
    if config.path and not config.path.is_dir():
        raise Problem("models.unusable", model=str(config.path), detail="no such file or folder")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.is_file():
                _build(config, target)
    except OSError as error:
        raise Problem("models.no_room", path=str(target.parent), detail=error.strerror or str(error)) from None
    return target


def require_runtime() -> None:
    if not all(map(find_spec, LIBRARIES)):
        raise Problem("models.no_extra", extra="local")


def model_file(config: ModelConfig) -> Path:
    source = config.name or DEFAULT
    if folder := config.path:
        if not folder.is_dir():
            return folder
        if ready := _best_gguf([file.name for file in folder.iterdir()]):
            return folder / ready
        changed = max((file.stat().st_mtime_ns for file in folder.glob("*.safetensors") if file.exists()), default=0)
        source = f"{folder.name}-{hashlib.sha256(f'{folder}{changed}'.encode()).hexdigest()[:8]}"
    return user_cache_path("planbot") / "models" / (re.sub(r"[^\w.-]", "--", source) + ".gguf")


def _build(config: ModelConfig, target: Path) -> None:
    from bot.models.embedded.convert import convert

    name = str(config.path or config.name or DEFAULT)
    downloads, partial = target.with_suffix(".download"), target.with_suffix(".partial")
    files = [] if config.path else _download(name, downloads)
    try:
        if ready := _best_gguf(files):
            (downloads / ready).replace(partial)
        else:
            convert(config.path or downloads, partial, name)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    shutil.rmtree(downloads, ignore_errors=True)


def _download(name: str, folder: Path) -> list[str]:
    from huggingface_hub import snapshot_download

    files = list(_wanted(name))
    print(ENGLISH.plain("models.downloading", model=name), file=sys.stderr)
    try:
        snapshot_download(name, allow_patterns=files, local_dir=folder)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise _failed(name, error) from None
    return files


def _wanted(name: str) -> dict[str, int]:
    """The files to fetch, with their sizes."""
    from huggingface_hub import model_info

    try:
        listed = model_info(name, files_metadata=True, timeout=30).siblings or []
    except Exception as error:
        raise _failed(name, error) from None
    sizes = {file.rfilename: file.size or 0 for file in listed if "/" not in file.rfilename}
    if ready := _best_gguf(list(sizes)):
        return {ready: sizes[ready]}
    if not (tensors := [file for file in sizes if re.fullmatch(r"model.*\.safetensors", file)]):
        raise Problem("models.unusable", model=name, detail="it has no GGUF or safetensors file")
    return {file: size for file, size in sizes.items() if file in SETTINGS or file in tensors}


def _best_gguf(names: list[str]) -> str | None:
    whole = sorted(n for n in names if n.lower().endswith(".gguf") and not re.search(r"mmproj|-of-\d|^\.", n))
    return next((name for kind in (*QUANTISATIONS, "") for name in whole if kind in name.lower()), None)


def _failed(name: str, error: Exception) -> Problem:
    return Problem("models.download_failed", model=name, detail=str(error).strip().partition("\n")[0][:200])
