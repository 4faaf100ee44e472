import asyncio
import os
import tempfile

import pytest

from bot.domain.problem import Problem
from bot.exam.exam import require_confinement
from bot.exam.loading import tasks
from tests.exam.hall import Hall
from tests.fakes.model import FakeModel


@pytest.fixture(scope="session", autouse=True)
def confinement():
    try:
        asyncio.run(require_confinement())
    except Problem as problem:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no scratch hosts here: {problem}")


@pytest.fixture
def task_named():
    def find(name):
        (task,) = tasks((name,))
        if task.missing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {task.missing}")
        return task

    return find


@pytest.fixture
async def hall(tmp_path, task_named, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    async with FakeModel() as model:
        yield Hall(tmp_path, model, task_named)
    assert not list(temporary.iterdir())
