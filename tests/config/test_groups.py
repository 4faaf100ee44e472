import pytest

from bot.config.load import ConfigError, parse_config
from bot.hosts.inventory.inventory import Inventory
from tests.fakes.machines import config_in, refused

HOSTS = "hosts: {web1: , web2: , db1: }\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("groups:\n  a: [web1]\n  b: [web3]", "line 4: groups.b: 'web3' is neither a host nor a group. The nearest"),
        ("groups: {a: 'web1, web2'}", "Write a list as [a, b]"),
        ("groups: {a: [b], b: [web1, c], c: [A]}", "contains itself: a → b → c → a"),
        ("groups: {a: [a]}", "contains itself: a → a"),
        ("groups: {a: []}", "groups.a: the group is empty"),
        ("groups:\n  a:\n", "groups.a: the group is empty"),
        ("groups: {db1: [web1]}", "the host db1 has that name"),
        ("groups: {DB1: [web1]}", "the host db1 has that name"),
        ("groups: {'a,b': [web1]}", "must be letters, digits"),
        ("groups: {local: [web1]}", "not 'local'"),
        ("groups: {Localhost: [web1]}", "own machine"),
    ],
)
def test_a_bad_group_is_named_with_its_fault(tmp_path, text, said):
    with pytest.raises(ConfigError) as error:
        parse_config(HOSTS + text, tmp_path / "config.yaml")
    assert said in str(error.value)


@pytest.mark.parametrize(
    ("variable", "said"),
    [
        ("name: x", "vars.name: {{host:name}} is always"),
        ("1st: x", "vars.1st: a variable's name"),
        ("a.b: x", "a variable's name"),
        ('a: "x\\ny"', "U+000A"),
        ('a: "x\\u202ey"', "U+202E"),
        ('a: "x\\u3164"', "U+3164"),
        ("a: [x]", "vars.a: expected one value"),
    ],
)
def test_a_bad_variable_is_named_with_its_fault(tmp_path, variable, said):
    with pytest.raises(ConfigError) as error:
        parse_config(f"hosts:\n  web1:\n    vars:\n      {variable}", tmp_path / "config.yaml")
    assert said in str(error.value) and "line 4" in str(error.value)


def test_values_stay_as_written(tmp_path):
    config = parse_config("hosts: {a: {vars: {v: 1.10, Mode: 0640, on: No, at: 1:30, x-y: 1e3, e: ''}}}", tmp_path)
    assert config.hosts["a"].vars == {"v": "1.10", "Mode": "0640", "on": "No", "at": "1:30", "x-y": "1e3", "e": ""}


def test_members_come_once_each_in_order(tmp_path):
    inventory = Inventory(parse_config(HOSTS + "groups: {web: [web2, WEB1], shop: [db1, web, web2]}", tmp_path))
    assert inventory.members("Shop") == ("db1", "web2", "web1")
    assert inventory.members("web1, shop,local,mail") == ("web1", "db1", "web2", "", "mail")
    assert inventory.members("") == ("",)
    with refused("is_group"):
        inventory.get("web")


def test_groups_may_nest_deeply_and_share_members(tmp_path):
    groups = {f"g{n}": [f"g{n + 1}", f"g{n + 1}", f"h{n}"] for n in range(2000)} | {"g2000": ["h0"]}
    inventory = Inventory(config_in(tmp_path, {f"h{n}": {} for n in range(2000)}, groups=groups))
    assert len(inventory.members("g0")) == 2000
