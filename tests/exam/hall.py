"""Taking the exam with a scripted model."""

import asyncio
import json

from click.testing import CliRunner

from bot.cli.main import main
from bot.config.load import load_config
from bot.exam.exam import Options, examine
from tests.fakes.model import Reply, call


def plan(*steps, check="true"):
    checks = [{"text": "Look.", "host": "web1", "command": check}]
    return call("create_plan", title="Mend it", context="It is broken.", steps=steps, verification=checks)


def look(*commands):
    return Reply(calls=[("run_command", {"command": command, "host": "web1"}) for command in commands])


class Hall:
    def __init__(self, home, model, task_named):
        self.model, self.task_named, self.replies, self.file = model, task_named, [], home / "config.yaml"
        model.script = self._answer
        self.configure()

    def _answer(self, request):
        reply = self.replies.pop(0) if self.replies and request.tool_names else "Nothing more."
        return reply(request) if callable(reply) else reply

    def configure(self, **model):
        settings = {
            "state_dir": "state",
            "model": self.model.config(**model),
            "secrets": {"owners_secret": "hush-1234"},
        }
        self.file.write_text(json.dumps(settings | {"hosts": {"owners_host": {"address": "db.invalid"}}}))

    async def take(self, task, *replies, seconds=120):
        self.replies[:] = replies
        task = self.task_named(task) if isinstance(task, str) else task
        (result,) = [each async for each in examine(load_config(self.file), [task], Options(seconds), print)]
        return result

    async def answer(self, task, answer):
        """A plan with findings is sent back once, so it is ready twice."""
        task = self.task_named(task) if isinstance(task, str) else task
        replies = answer.after_an_alert if task.alert else [answer.reply]
        return await self.take(task, *replies, replies[-1], seconds=170)

    async def command(self, *arguments):
        return await asyncio.to_thread(CliRunner().invoke, main, ["eval", "--config", str(self.file), *arguments])

    @property
    def shown(self):
        return "\n".join(text for request in self.model.requests for text in (request.system, *request.texts()))
