"""A check: a short command whose exit status is the answer."""

from bot.domain.problem import Problem
from bot.runs.actions.action import Action
from bot.runs.detached import Sighting
from bot.runs.run import Entry, Progress


class RunCheck(Action):
    async def start(self, entry: Entry) -> Entry:
        try:
            host, (command, variables) = self.env.inventory.get(entry.task.host), self.script(entry.task)
            outcome = await host.run(command, seconds=entry.task.seconds, env=variables)
        except Problem as problem:
            return self.troubled(entry, problem)
        progress = Progress.DONE if outcome.ok else Progress.FAILED if outcome.exit_code else Progress.TIMED_OUT
        return self.sighted(entry, Sighting(progress, outcome.exit_code, outcome.text))
