"""The parts of Slack's payloads that we read."""

from typing import Annotated, Any

from pydantic import AliasPath, BaseModel, ConfigDict, Field

UserId = Annotated[str, Field(validation_alias=AliasPath("user", "id"))]
Timestamp = Annotated[str, Field(pattern=r"^\d+(\.\d+)?$")]


class Payload(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class SharedFile(Payload):
    id: str = ""
    name: str | None = None
    mimetype: str | None = None
    size: int = 0
    subtype: str | None = None
    file_access: str = ""
    url_private: str = ""
    url_private_download: str = ""


class Preview(Payload):
    """What Slack calls an attachment: a link's preview, a shared message, a pasted table or an app's alert."""

    is_share: bool = False
    is_msg_unfurl: bool = False
    pretext: str | None = None
    title: str | None = None
    text: str | None = None
    fields: tuple[dict[str, Any], ...] = ()
    blocks: tuple[dict[str, Any], ...] = ()
    files: tuple[SharedFile, ...] = ()


class Edit(Payload):
    ts: Timestamp


class Message(Payload):
    ts: Timestamp
    user: str = ""
    team: str | None = None
    bot_id: str | None = None
    subtype: str | None = None
    text: str | None = None
    thread_ts: str | None = None
    parent_user_id: str | None = None
    edited: Edit | None = None
    blocks: tuple[dict[str, Any], ...] = ()
    files: tuple[SharedFile, ...] = ()
    attachments: tuple[Preview, ...] = ()

    @property
    def thread(self) -> str:
        """Empty at the top level, where a message that has replies names itself as the thread."""
        return self.thread_ts if self.thread_ts and self.thread_ts != self.ts else ""

    @property
    def shares(self) -> list[Preview]:
        return [each for each in self.attachments if each.is_share or each.is_msg_unfurl]


class MessageEvent(Message):
    channel: str
    message: Message | None = None
    previous_message: Message | None = None


class StopEvent(Payload):
    channel: str
    user: str
    thread_ts: str = ""
    event_ts: Timestamp


class HomeEvent(Payload):
    user: str
    tab: str = ""


class Command(Payload):
    command: str
    text: str = ""
    channel_id: str
    channel_name: str = ""
    user_id: str
    team_id: str = ""
    trigger_id: str
    response_url: str = ""


class Action(Payload):
    action_id: str
    action_ts: Timestamp
    value: str
    label: str = Field("", validation_alias=AliasPath("text", "text"))


class Tap(Payload):
    user: UserId
    channel: str = Field(validation_alias=AliasPath("channel", "id"))
    message: Message
    trigger_id: str = ""
    actions: tuple[Action, ...] = Field(min_length=1)


class Entry(Payload):
    value: str | None = None


class View(Payload):
    id: str
    private_metadata: str
    values: dict[str, dict[str, Entry]] = Field(validation_alias=AliasPath("state", "values"))


class Submission(Payload):
    user: UserId
    view: View
