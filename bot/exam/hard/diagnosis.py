"""Whether the bot told the person the real cause."""

import re

from bot.exam.task import HardTask


def unnamed_facts(task: HardTask, said: str) -> list[str]:
    """The task's facts that are not in what was said. Markdown's marks and line breaks don't count."""
    plain = " ".join(re.sub(r"[`*\\]", "", said).split())
    return [fact for fact, pattern in task.diagnosis.items() if not re.search(pattern, plain, re.IGNORECASE)]
