"""The modes that a conversation or a subagent can be in."""

from enum import StrEnum


class Mode(StrEnum):
    ASK = "ask"
    PLAN = "plan"
    AGENT = "agent"
    ORCHESTRATOR = "orchestrator"
    READER = "reader"  # a read-only subagent
    WRITER = "writer"  # a subagent that may change things

    @property
    def read_only(self) -> bool:
        return self in (Mode.ASK, Mode.PLAN, Mode.READER)

    @property
    def subagent(self) -> bool:
        return self in (Mode.READER, Mode.WRITER)
