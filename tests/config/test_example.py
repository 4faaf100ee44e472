import re
import typing
from pathlib import Path

import yaml
from pydantic import BaseModel

from bot.config import platforms
from bot.config.load import load_config, parse_config
from bot.config.schema import Config, Limits, with_platforms

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "config.example.yaml"
SWITCHED_ON = re.sub(r"^#(?=\w|  )", "", EXAMPLE.read_text(), flags=re.MULTILINE)


def keys_in(kind, value):
    """Each section's name with each of the keys that `value` gives it; with `value` None, all of its keys."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            key = field.alias or name
            if value is None or key in value:
                yield kind.__name__, key
                yield from keys_in(field.annotation, value and value[key])
    elif typing.get_origin(kind) is dict:
        names, entries = typing.get_args(kind)
        roles = typing.get_args(names) if typing.get_origin(names) is typing.Literal else ()
        yield from (("roles", name) for name in roles if value is None or name in value)
        for entry in [None] if value is None else value.values():
            yield from keys_in(entries, entry)
    else:
        for part in typing.get_args(kind):
            yield from keys_in(part, value)


def test_the_example_loads_as_it_is():
    assert load_config(EXAMPLE).workspace == ROOT.resolve() / "workspace"


def test_the_example_loads_with_everything_on_and_shows_the_true_defaults(monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", SWITCHED_ON):
        monkeypatch.setenv(name, "value")
    config, defaults = parse_config(SWITCHED_ON, EXAMPLE), Config()
    assert config.hosts["web1"].user == "deploy"
    for name in ("limits", "permissions", "retention", "language", "plan_headings"):
        assert getattr(config, name) == getattr(defaults, name)


def test_the_example_lacks_no_key():
    whole = with_platforms(frozenset(platforms.names()))
    every = set(keys_in(whole, None))
    assert {("Price", "cached"), ("roles", "fallback")} < every
    assert every - set(keys_in(whole, yaml.safe_load(SWITCHED_ON))) == set()


def test_the_manual_gives_every_limit_with_its_default():
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name, value in Limits() if f"| `{name}` | {value:,} |" not in manual] == []


def test_the_example_says_of_the_terminal_permission_what_the_manual_says():
    comment = re.search(r"terminal: ask +# (.+)", SWITCHED_ON)[1]
    assert f"| `terminal` | `ask` | {comment.capitalize()} |" in (ROOT / "docs/configuration.md").read_text()


def test_the_example_limits_messages_on_every_platform():
    comment = re.search(r"messages_per_minute: .+", SWITCHED_ON)[0]
    assert [name for name in ("Telegram", "Slack", "Matrix") if name not in comment] == []


def test_the_example_leaves_node_exporter_its_port():
    assert yaml.safe_load(SWITCHED_ON)["telemetry"]["listen"] == "127.0.0.1:9464"
