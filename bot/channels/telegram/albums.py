"""Files that were sent together. Telegram delivers each as a message of its own, and the caption with only one."""

from collections.abc import Sequence

from bot.channels.telegram.driver import Json

OTHERS = "album"  # our own field of a message: the album's other messages


def album_of(update: Json) -> str:
    message = update.get("message")
    if not (isinstance(message, dict) and message.get("media_group_id") and isinstance(message.get("chat"), dict)):
        return ""
    return f"{message['chat'].get('id')}:{message['media_group_id']}"


def joined(updates: Sequence[Json]) -> list[Json]:
    """Each album as one update, in the place of its first file."""
    groups: dict[str | int, list[Json]] = {}
    for position, update in enumerate(updates):
        groups.setdefault(album_of(update) or position, []).append(update)
    return [
        first | {"message": first["message"] | {OTHERS: [each["message"] for each in others]}} if others else first
        for first, *others in groups.values()
    ]
