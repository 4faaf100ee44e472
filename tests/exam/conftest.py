import asyncio
import os

import pytest

from bot.domain.problem import Problem
from bot.exam.exam import require_confinement
from bot.exam.task import tasks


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
