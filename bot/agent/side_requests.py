"""One-off questions to a model, with no tools and no history: a summary, a time, a translation."""

from functools import cache
from pathlib import Path
from typing import Any

from bot.agent.ending import enforce_daily_cap
from bot.domain.transcript import Message, Prompt, Role
from bot.domain.turn import Turn
from bot.models.model import Model
from bot.skills.templates import Templates
from bot.store import spending
from bot.tools.context import Services


@cache
def templates(workspace: Path) -> Templates:
    return Templates(workspace / "templates", Path(__file__).parent / "templates")


async def side_request(services: Services, model: Model, name: str, text: str, payer: Turn, **values: Any) -> str:
    """Ask with the template `<name>.md.j2` as the instructions. The tokens count against `payer`'s budgets."""
    enforce_daily_cap((await services.database.read(spending.today, payer.person)).tokens, services.config.limits)
    system = templates(services.config.workspace).render(f"{name}.md.j2", **values)
    completion = await model.complete(Prompt(system, (Message(Role.USER, text),), thinking="off"))
    await services.database.do(
        spending.add, completion.usage, task=payer.task, session=payer.session, person=payer.person
    )
    return completion.message.text.strip()
