"""The parsers of bodies, labels and rules, on their own."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.alerts import formats
from bot.alerts.hosts import HostMap
from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.plans.format.alert_rules import AlertRule, rule_of

KEYS = [
    "alerts",
    "status",
    "labels",
    "annotations",
    "startsAt",
    "fingerprint",
    "msg",
    "monitor",
    "heartbeat",
    "id",
    "name",
    "started_at",
    "host",
]
WORDS = st.sampled_from(["firing", "resolved", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", "", "x"])
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=5),
)


@given(st.sampled_from(["alertmanager", "uptime-kuma", "generic"]), JSON, JSON)
def test_any_body_gives_alerts_or_a_complaint(name, value, start):
    valid = {"status": "firing", "labels": {}, "name": "x", "startsAt": start, "started_at": start}
    for body in (value, valid | {"alerts": [valid]}):
        with contextlib.suppress(formats.BadBody):
            assert all(each.name and each.started_at >= 0 for each in formats.read(name, json.dumps(body).encode()))


def test_alertmanagers_times_groups_and_grafanas_values_are_read():
    one = {"status": "resolved", "labels": {"alertname": "A", "job": "node"}, "annotations": None, "fingerprint": "f"}
    one |= {"startsAt": "2030-01-01T01:00:00.123456789+01:00", "valueString": "[ var='B' value=97 ]"}
    body = {"status": "firing", "groupKey": "g", "truncatedAlerts": 4, "alerts": [one]}
    (alert,) = formats.read("grafana", json.dumps(body).encode())
    assert (alert.name, alert.labels, alert.firing, alert.group) == ("A", {"job": "node"}, False, "g")
    assert round(alert.started_at) == 1893456000
    assert alert.annotations == {"values": "[ var='B' value=97 ]", "left_out_by_the_sender": "4 more alerts"}


HOSTS = {"web1": "10.0.0.1", "web12": "10.0.0.12", "db1.prod.example": None, "db1.test.example": None}
HOSTS |= {"mail": "mx.example.org", "six": "2001:db8::6", "a": "127.0.0.1", "b": "10.9.9.9", "c": "10.9.9.9"}
GROUPS = {"web": ["web1", "WEB12"], "prod": ["web", "mail"], "all": ["web1", "six"]}


@pytest.fixture(scope="module")
def hosts():
    hosts = {name: {"address": address} for name, address in HOSTS.items()}
    return HostMap(Config.model_validate({"hosts": hosts, "groups": GROUPS}))


@pytest.mark.parametrize(
    ("labels", "host"),
    [
        ({"instance": "web1:9100"}, "web1"),
        ({"Instance": " WEB1.example.com.:9100"}, "web1"),
        ({"instance": "10.0.0.12:9100"}, "web12"),
        ({"instance": "https://user:pw@mx.example.org/health"}, "mail"),
        ({"instance": "mx"}, "mail"),
        ({"instance": "[2001:db8::6]:9100"}, "six"),
        ({"host": "2001:db8::6"}, "six"),
        ({"instance": "db1.test.example:9187"}, "db1.test.example"),
        ({"host": "web12", "instance": "web1:9115"}, "web12"),
        ({"host": "elsewhere", "node": "web1"}, "web1"),
        ({"instance": "db1:9187"}, ""),
        ({"instance": "db1.other.example"}, ""),
        ({"instance": "10.9.9.9:9100"}, ""),
        ({"instance": "127.0.0.1:9100"}, ""),
        ({"instance": "10"}, ""),
        ({"host": "web"}, ""),
        ({"host": "web1,web12"}, ""),
        ({"host": "[oops", "job": "web1"}, ""),
    ],
)
def test_labels_name_one_host_or_none(hosts, labels, host):
    assert hosts.find(labels) == host


def test_hosts_are_related_only_by_a_group_that_lists_them_both(hosts):
    assert [hosts.related([name]) for name in ("web1", "mail", "six")] == [{"web1", "web12"}, {"mail"}, {"six"}]


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("Shop front page", AlertRule("Shop front page", {})),
        ('DiskFull{mountpoint="/var, or so"}', AlertRule("DiskFull", {"mountpoint": "/var, or so"})),
        ("DiskFull { job = node , env: “prod”, }", AlertRule("DiskFull", {"job": "node", "env": "prod"})),
        ("DiskFull job=node", None),
        ("DiskFull {job=node", None),
        ('DiskFull {job=~"no.*"}', None),
        ('DiskFull {job!="node"}', None),
        ("{job=node}", None),
    ],
)
def test_a_rule_is_read_or_refused(line, rule):
    with contextlib.nullcontext() if rule else pytest.raises(Problem):
        assert rule_of(line) == rule


@given(st.dictionaries(st.text("ab_", min_size=1), st.text("a /,={}'"), max_size=3))
def test_quoted_labels_read_back(labels):
    written = ", ".join(f'{name}="{value}"' for name, value in labels.items())
    assert rule_of(f"Name {{{written}}}") == AlertRule("Name", labels)
