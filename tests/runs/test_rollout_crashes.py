"""SIGKILL at every write to the journal of a rollout in three waves, and of its undo."""

import asyncio
import itertools
import multiprocessing
import signal

import pytest

from bot.plans.format.plan import Check, Edit, Step
from tests.fakes.fleet import fleet
from tests.runs import dying
from tests.runs.rig import Rig, lines, sh

HOSTS = ("web1", "web2", "web3", "web4")
SPARED = "web3"  # by `unless`
STEPS = (
    sh("echo out >> {{host:dir}}/log", "web", via="lb1", waves="1,2,1", undo="echo in >> {{host:dir}}/log"),
    # Another run of it would save another value.
    sh("echo made >> {{host:dir}}/log; echo $$ | tee {{host:dir}}/made", "web", save="made", no_undo=True),
    Step("Edit.", "web", Edit("{{host:dir}}/conf", "start", "start\n{{output:made}}")),  # would match again
    sh(
        "echo set >> {{host:dir}}/log",
        "web",
        unless="test -e {{host:dir}}/spare",
        undo="echo unset >> {{host:dir}}/log; echo {{output:made}} > {{host:dir}}/unmade",
    ),
)
GATE = Check("It has its own value.", "web", "grep -x {{output:made}} {{host:dir}}/conf")


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.runs.dying", "paramiko", "sqlalchemy.dialects.sqlite"])
    return context
