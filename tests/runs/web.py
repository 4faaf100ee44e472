"""Steps for the group `web` of the `settings` fixture, and reading what they did."""

from tests.runs.rig import lines, sh

MARK = sh("echo x >> {{host:dir}}/ran", "web", undo="rm {{host:dir}}/ran")


def counts(remote, name="ran"):
    return [len(lines(remote / f"web{number}" / name)) for number in range(1, 6)]


def logged(remote, word, **more):
    return sh(f"echo {word}{{{{host:name}}}} >> {remote}/log", "web", **more)


def waves(remote, *sizes):
    """The log, cut into sets of these sizes."""
    rest = iter(lines(remote / "log"))
    return [{next(rest) for _ in range(size)} for size in sizes] + list(rest)
