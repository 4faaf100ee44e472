"""The parts of a room's events that we read. Any member can send any JSON."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from bot.channels.matrix.content import BUTTONS

EventId = Annotated[str, Field(pattern=r"^\$[!-~]{1,254}$")]  # a thread's becomes part of a stored key


class Reply(BaseModel):
    event_id: EventId = ""


class Relation(BaseModel):
    rel_type: str = ""
    event_id: EventId = ""
    key: str = ""
    is_falling_back: bool = False
    reply: Reply = Field(default=Reply(), alias="m.in_reply_to")


class Mentions(BaseModel):
    user_ids: list[str] = []


class FileInfo(BaseModel):
    mimetype: str | None = None
    size: int | None = None


class Content(BaseModel):
    msgtype: str = ""
    body: str = ""
    filename: str = ""
    url: str = ""
    file: dict[str, Any] | None = None  # an encrypted one's address and key
    info: FileInfo | None = None
    voice: dict[str, Any] | None = Field(default=None, alias="org.matrix.msc3245.voice")
    mentions: Mentions = Field(default=Mentions(), alias="m.mentions")
    relation: Relation = Field(default=Relation(), alias="m.relates_to")
    new: "Content | None" = Field(default=None, alias="m.new_content")
    buttons: dict[str, str] = Field(default={}, validation_alias=BUTTONS)


class Event(BaseModel):
    type: str = ""
    event_id: str = ""
    sender: str = ""
    origin_server_ts: int = 0
    content: Content = Content()

    @property
    def thread(self) -> str:
        relation = self.content.relation
        return relation.event_id if relation.rel_type == "m.thread" else ""
