"""What a model is told and offered. The stable parts come first, so that providers' caches hit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bot.agent.guided import few_tools
from bot.agent.side_requests import templates
from bot.agent.survey import Survey
from bot.domain.modes import Mode
from bot.domain.transcript import Message, Prompt, Role
from bot.i18n.languages import english_name
from bot.plans import ledger
from bot.plans.ledger import PlanRecord
from bot.skills.catalog import MODE_SKILLS
from bot.store import notes
from bot.store.schema import Tx
from bot.store.transcripts import Transcript
from bot.tools import toolbox
from bot.tools.context import Context, Services


@dataclass(frozen=True)
class Surroundings:
    notes: Sequence[str]
    plan: PlanRecord | None
    plan_text: str


def surroundings(tx: Tx, context: Context) -> Surroundings:
    slug = "" if context.turn.subagent else context.conversation.plan
    plan = ledger.get(tx, slug) if slug else None
    text = ledger.text_of(tx, slug, plan.revision) if plan and context.turn.mode is Mode.PLAN else ""
    return Surroundings([note.text for note in notes.listed(tx, context.turn.address)], plan, text)


class PromptBuilder:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._survey = Survey(services.inventory)

    async def prompt(self, context: Context, transcript: Transcript, around: Surroundings) -> Prompt:
        config, small, tools = self._services.config, context.model.small, await toolbox.offered(context)
        facts = await self._facts(context, transcript, around)
        system = templates(config.workspace).render("small.md.j2" if small else "system.md.j2", **facts)
        messages = transcript.messages
        if transcript.summary:
            messages = (Message(Role.USER, f"[Summary of the conversation so far]\n{transcript.summary}"), *messages)
        if small:
            specs = few_tools(tools, context, messages, self._survey.mentioned(transcript))
        else:
            specs = tuple(tool.spec for tool in tools)
        search = config.web.hosted_search and context.turn.mode is Mode.AGENT and config.permissions.network == "always"
        return Prompt(system, messages, specs, context.conversation.thinking, search)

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
