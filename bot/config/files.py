"""Reading a file of settings within bounds, whatever it holds."""

from pathlib import Path
from typing import Any

import yaml

from bot.domain.text import NotUtf8, decode_text

MAX_BYTES = 1_000_000
MAX_SIZE = 5_000_000  # characters, with every alias written out and 20 added for each node


class BoundedLoader(yaml.SafeLoader):
    size = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        before, event = self.size, self.peek_event()  # type: ignore[no-untyped-call]
        node: Any = super().compose_node(parent, index)
        if not isinstance(event, yaml.AliasEvent):
            node.size = self.size - before + len(node.value) + 20
        self.size = before + getattr(node, "size", MAX_SIZE + 1)  # no size yet: the alias is inside what it names
        if self.size > MAX_SIZE:
            raise yaml.MarkedYAMLError(None, None, "it repeats too much", event.start_mark, "Use fewer aliases (*name)")
        return node


def read_text(file: Path, advice: str) -> str:
    """Raises ValueError. `advice` is for a file that can't be opened."""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"{file} is larger than {MAX_BYTES:,} bytes. Is it the right file?")
        return decode_text(data)
    except OSError as error:
        raise ValueError(f"Can't read {file}: {error.strerror}. {advice}") from None
    except NotUtf8 as error:
        raise ValueError(f"{file}, {error}.") from None
