"""Reading YAML that its aliases can't multiply past a limit."""

from typing import Any

import yaml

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
