"""The script that calls one function of an extension: a JSON request on stdin, a JSON answer on stdout."""

import importlib
import inspect
import json
import os
import sys
import traceback
from typing import Any


def _call(request: dict[str, Any]) -> str:
    sys.path.insert(0, request["folder"])
    function = getattr(importlib.import_module("extension"), request["function"])
    value = function(*request["positional"], **request["named"])
    if inspect.iscoroutine(value):
        import asyncio

        value = asyncio.run(value)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def main() -> None:
    request = json.load(sys.stdin)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the extension prints can't be taken for the answer
    try:
        answer = {"text": _call(request)[: request["longest"]]}
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == f"{request['folder']}/extension.py"]
        answer = {"error": f"{type(error).__name__}: {error}"[:1000] + (f" (line {lines[-1]})" if lines else "")}
    with answers:
        json.dump(answer, answers)


if __name__ == "__main__":
    main()
