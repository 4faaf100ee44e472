"""How well a host can keep a command from changing anything."""

from enum import StrEnum

from bot.domain.problem import Phrase


class Level(StrEnum):
    ENFORCED = "enforced"  # Landlock and seccomp: any command
    PARTIAL = "partial"  # bubblewrap: allow-listed commands on a read-only root
    CHECKED = "checked"  # allow-listed commands, with no help from the kernel
    FILES_ONLY = "files_only"  # no commands

    @property
    def phrase(self) -> Phrase:
        return Phrase(f"sandbox.level_{self.value}")
