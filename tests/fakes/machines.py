"""Small aids for tests of hosts."""

import subprocess
from contextlib import contextmanager

import pytest

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.i18n.texts import Texts


def config_in(folder, hosts=None, **more):
    (folder / "workspace").mkdir(exist_ok=True)
    (folder / "state").mkdir(exist_ok=True)
    settings = {"workspace": folder / "workspace", "state_dir": folder / "state", "hosts": hosts or {}, **more}
    return Config.model_validate(settings)


@contextmanager
def refused(key):
    """The block must raise this Problem, and its text must render."""
    with pytest.raises(Problem) as caught:
        yield caught
    assert caught.value.phrase.key == f"hosts.{key}", caught.value
    assert Texts("en").tell(caught.value) != Texts("cs").tell(caught.value)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(int(pid))], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
