"""Saying what an investigation has found."""

from pydantic import Field

from bot.domain.alerts import Diagnosis
from bot.store import incidents
from bot.store.schema import Tx
from bot.tools.context import Context
from bot.tools.tool import Result, tool


@tool(frozenset(), in_incidents=True, alone=True)
async def report_diagnosis(
    context: Context,
    cause: str = Field(min_length=1, max_length=600, description="One or two sentences"),
    evidence: list[str] = Field(min_length=1, max_length=6, description="Each: where you looked, and what it showed"),
    unsure: str = Field(max_length=600, description="What you could not confirm, or are guessing"),
) -> Result:
    """Tell the people on call what you found. Call it once, when the looking is over and before any plan."""
    mask = context.services.masker.mask
    found = Diagnosis(mask(cause), tuple(map(mask, evidence)), mask(unsure))

    def keep(tx: Tx) -> None:
        incidents.change(tx, incidents.require(tx, context.turn.incident), reported=found)

    return Result("Noted. If a change would help, call create_plan. If not, say why in one line.", commit=keep)
