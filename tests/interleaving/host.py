"""The plans of the interleaving test, and the traces that their steps leave on the host.

Each text of a plan is an edition. Its steps 1 and 3 are commands that log themselves, and step 2 writes a file.
"""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

PLAN = """# {slug} edition {edition}

## Context
It was asked for.

## Steps
1. Begin {slug} edition {edition}.
   ```sh{on}
   sh {folder}/step.sh {slug} {edition} 1 do
   ```
   ```sh undo
   sh {folder}/step.sh {slug} {edition} 1 undo
   ```
2. Write {slug} edition {edition}.
   ```file{on} path={folder}/{slug}-{edition}.txt
   new
   ```
3. End {slug} edition {edition}.
   ```sh{on}
   sh {folder}/step.sh {slug} {edition} 3 do
   ```
   ```sh undo
   sh {folder}/step.sh {slug} {edition} 3 undo
   ```

## Verification
- Look.
  ```sh{on}
  true
  ```
"""
WRITE = 2


@dataclass(eq=False)
class Attempt:
    slug: str
    edition: int
    step: int
    undo: bool
    began: float
    ended: float = math.inf
    outcome: str = ""  # ok, failed or cut

    def __str__(self):
        return f"{'undo of ' * self.undo}step {self.step} of {self.slug} edition {self.edition}"


class Host:
    def __init__(self, folder, name):
        self._folder, self._on = folder, name and f" host={name}"
        self._contents, self._writes = {}, []
        shutil.copy(Path(__file__).with_name("step.sh"), folder)
        (folder / "log").touch()

    def plan(self, slug, edition):
        self._contents[slug, edition] = "old\n"
        (self._folder / f"{slug}-{edition}.txt").write_text("old\n")
        return PLAN.format(slug=slug, edition=edition, folder=self._folder, on=self._on)

    def gate(self, kind, steps):
        """From now on these steps, and their undo commands, `hold` or `fail`."""
        for step in (1, 3):
            file = self._folder / f"{kind}-{step}"
            file.touch() if step in steps else file.unlink(missing_ok=True)

    def is_holding(self):
        return any((self._folder / f"hold-{each.step}").exists() for each in self.at_work())

    def at_work(self):
        return [each for each in self.attempts() if not each.outcome]

    def look_at_files(self):
        """A file step keeps no log, so this must be called between any two writes of one file."""
        for (slug, edition), known in self._contents.items():
            file = self._folder / f"{slug}-{edition}.txt"
            if (content := file.read_text()) != known:
                assert content in ("old\n", "new\n"), f"{file} is half written"
                at, self._contents[slug, edition] = file.stat().st_ctime, content
                self._writes.append(Attempt(slug, edition, WRITE, content == "old\n", at, at, "ok"))

    def attempts(self):
        commands, latest = [], {}
        for line in (self._folder / "log").read_text().split("\n")[:-1]:
            at, event, process, slug, edition, step, direction = line.split()
            if event == "began":
                commands.append(Attempt(slug, int(edition), int(step), direction == "undo", float(at)))
                latest[process] = commands[-1]
            elif attempt := latest.pop(process, None):
                attempt.ended, attempt.outcome = float(at), event
        return sorted(commands + self._writes, key=lambda each: each.began)
