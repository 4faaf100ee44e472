"""Importing a library without the optional parts that it would load just because they are installed."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder


class _Refusal(MetaPathFinder):
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self._thread = names, threading.get_ident()

    def find_spec(self, fullname: str, *_: object, **__: object) -> None:
        if fullname in self._names and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(fullname)


@contextmanager
def without(*names: str) -> Iterator[None]:
    """Only in this thread, and only for the block: whatever needs these modules still gets them."""
    sys.meta_path = [refusal := _Refusal(names), *sys.meta_path]  # a new list, as another thread may be in the old
    try:
        yield
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not refusal]
