"""What a model is told and offered.

Each request starts with the one before it, so that providers' caches hit. What changes from turn to turn is therefore
not in the system prompt: it is stored with the message at which it changed.
"""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from bot.agent.guided import few_tools
from bot.agent.side_requests import templates
from bot.domain.host_names import host_ranges, mentioned
from bot.domain.package_data import data_script
from bot.domain.problem import Problem
from bot.domain.transcript import Message, Prompt, Role
from bot.domain.turn import Mode
from bot.hosts.inventory.inventory import Inventory
from bot.i18n.languages import english_name
from bot.plans import ledger
from bot.plans.ledger import PlanRecord
from bot.skills.catalog import MODE_SKILLS
from bot.store import notes, transcripts
from bot.store.schema import Tx
from bot.store.transcripts import Transcript
from bot.tools import toolbox
from bot.tools.context import Context, Services

FRESH_SECONDS = 600
WAIT_SECONDS = 4
MOST_HOSTS = 5
SITUATION = ("hosts", "todos", "plan", "plan_text")
HOSTS_ROOM, GROUPS_ROOM = 110, 55  # characters; the error for an unknown name lists more


class Survey:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._known: dict[str, tuple[float, str]] = {}

    async def of_hosts(self, transcript: Transcript, *, look: bool) -> dict[str, str]:
        """Facts on the hosts that the person has mentioned, or else on "", which is this machine."""
        wanted = (self.mentioned(transcript)[:MOST_HOSTS] or [""]) if look else []
        facts = await asyncio.gather(*map(self._facts, wanted))
        return {"": ""} | dict(zip(wanted, facts, strict=True))

    def mentioned(self, transcript: Transcript) -> list[str]:
        said = " ".join(message.text[:2000] for message in transcript.messages if message.role is Role.USER)
        return mentioned(self._inventory.names, said)

    async def _facts(self, name: str) -> str:
        if name not in self._known or time.monotonic() - self._known[name][0] > FRESH_SECONDS:
            script, facts = data_script("agent/survey.sh"), ""
            with contextlib.suppress(Problem, TimeoutError):  # the first real call will say what is wrong
                async with asyncio.timeout(WAIT_SECONDS):
                    outcome = await self._inventory.get(name).run(script, seconds=WAIT_SECONDS)
                facts = " ".join(outcome.stdout.decode(errors="replace").split())[:500]
            self._known[name] = time.monotonic(), facts
        return self._known[name][1]


@dataclass(frozen=True)
class Surroundings:
    notes: Sequence[str]
    plan: PlanRecord | None
    plan_text: str


def surroundings(tx: Tx, context: Context) -> Surroundings:
    slug = "" if context.turn.subagent else context.conversation.plan
    plan = ledger.peek(tx, slug) if slug else None
    text = ledger.text_of(tx, slug, plan.revision) if plan and context.turn.mode is Mode.PLAN else ""
    return Surroundings([note.text for note in notes.listed(tx, context.turn.address)], plan, text)


def _with_situation(message: Message) -> Message:
    if not message.situation:
        return message
    news = "\n".join(["[Now]", *filter(None, map(message.situation.get, SITUATION)), "[/Now]"])
    parts = (news, message.text) if message.role is Role.USER else (message.text, news)
    return replace(message, text="\n\n".join(parts), situation={})


class PromptBuilder:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._survey = Survey(services.inventory)

    async def prompt(self, context: Context, transcript: Transcript, around: Surroundings) -> Prompt:
        config, small, tools = self._services.config, context.model.small, await toolbox.offered(context)
        facts = await self._facts(context, transcript, around)
        system = templates(config.workspace).render("small.md.j2" if small else "system.md.j2", **facts)
        if context.turn.incident:
            system += "\n\n" + templates(config.workspace).render("incident.md.j2")
        messages = transcript.messages if small else await self._up_to_date(context, transcript, facts)
        if transcript.summary:
            messages = (Message(Role.USER, f"[Summary of the conversation so far]\n{transcript.summary}"), *messages)
        if small:
            specs = few_tools(tools, context, messages, self._survey.mentioned(transcript))
        else:
            specs = tuple(tool.spec for tool in tools)
        search = config.web.hosted_search and context.turn.mode is Mode.AGENT and config.permissions.network == "always"
        return Prompt(system, messages, specs, context.conversation.thinking, search)

    async def _up_to_date(self, context: Context, transcript: Transcript, facts: dict[str, Any]) -> tuple[Message, ...]:
        """The messages as the model reads them. The newest takes whatever the others don't tell, or tell wrongly."""
        messages, template = transcript.messages, templates(self._services.config.workspace)
        told = {part: text for message in messages for part, text in message.situation.items()}
        now = template.render_each(
            "situation.md.j2", (facts | {"part": part, "told": part in told} for part in SITUATION)
        )
        news = {part: text for part, text in zip(SITUATION, now, strict=True) if text and text != told.get(part)}
        if news and messages and messages[-1].role is not Role.ASSISTANT:
            newest = replace(messages[-1], situation=messages[-1].situation | news)
            await self._services.database.do(transcripts.amend, transcript.ids[-1], newest)
            messages = (*messages[:-1], newest)
        return tuple(map(_with_situation, messages))

    async def _facts(self, context: Context, transcript: Transcript, around: Surroundings) -> dict[str, Any]:
        services, turn, conversation = self._services, context.turn, context.conversation
        skills = services.catalog.skills()
        return {
            "mode": turn.mode.value,
            "mode_skill": skills["subagent" if turn.mode.subagent else turn.mode.value].body,
            "skills": [skill for skill in skills.values() if skill.name not in MODE_SKILLS],
            "families": await toolbox.families(context),
            "instructions": services.catalog.instructions(),
            "folder": str(context.folder),
            "hosts": await self._survey.of_hosts(transcript, look=turn.mode is Mode.PLAN),
            "host_names": host_ranges(services.inventory.names, HOSTS_ROOM),
            "groups": host_ranges(services.config.groups, GROUPS_ROOM),
            "secrets": list(services.config.secrets),
            "language": english_name(conversation.language),
            "language_is_known": conversation.language_source not in ("", "locale"),
            "today": f"{datetime.now(services.config.zone):%A %Y-%m-%d}",
            "notes": around.notes,
            "todos": [todo for todo in conversation.todos if todo.status != "done" and not turn.subagent],
            "plan": around.plan,
            "plan_text": services.masker.mask(around.plan_text),
            "step": conversation.open_step if turn.in_step else None,
        }
