"""Every command here is classified and never run."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.i18n.texts import Texts
from bot.policy.commands.classify import classify
from bot.policy.commands.rules import load_rules
from bot.policy.commands.verdict import Access

RULES = load_rules()


def corpus(name):
    lines = (Path(__file__).parents[1] / "data" / f"{name}.jsonl").read_text().splitlines()
    return [json.loads(line)["cmd"] for line in lines]


READS = [line for line in corpus("more-reads") if classify(line, RULES).read_only]
WRITES = corpus("writes") + corpus("more-writes")


def test_no_write_is_accepted_and_every_refusal_is_explained():
    for line in WRITES:
        verdict = classify(line, RULES)
        assert (verdict.read_only, verdict.access, verdict.sudo) == (False, Access.FILES, False), line
        assert verdict.hint, line
        assert Texts("en").tell(verdict.reason) != Texts("cs").tell(verdict.reason)


@pytest.mark.parametrize("name", ["reads", "more-reads"])
def test_nearly_all_reads_are_accepted(name):
    lines = corpus(name)
    refused = [line for line in lines if not classify(line, RULES).read_only]
    assert len(refused) <= len(lines) * 0.05, refused


@pytest.mark.parametrize(
    ("line", "access", "sudo"),
    [
        ("ss -ltn | grep 80", Access.FILES, False),
        ("sudo -n cat /etc/shadow", Access.FILES, True),
        ("ls; systemctl status nginx", Access.SOCKETS, False),
        ("/usr/bin/docker ps", Access.SOCKETS, False),
        ("ss -ltnp", Access.PRIVILEGED, False),
        ("timeout 5 bash -c 'docker ps; sudo nginx -T'", Access.PRIVILEGED, True),
        ("find . -exec sudo docker inspect {} +", Access.SOCKETS, True),
        ("ls \\\n  -l # a comment\nuptime", Access.FILES, False),
    ],
)
def test_a_line_gets_the_most_that_any_of_its_commands_needs(line, access, sudo):
    verdict = classify(line, RULES)
    assert (verdict.read_only, verdict.access, verdict.sudo) == (True, access, sudo)


@pytest.mark.parametrize(
    ("read", "near_miss"),
    [
        ("psql -c \"SELECT name FROM pg_settings WHERE source <> 'default'\"", "mysql -e 'select 1\nsource x.sql'"),
        (
            "psql -c \"SELECT replace(query, 'a', 'b') FROM t\"",
            "mysql -e 'with a as (select 1) replace into b table a'",
        ),
        ("psql -c 'SELECT * FROM public.pg_stat_statements'", "psql -c 'SELECT t.pg_stat_statements_reset FROM t'"),
        ("psql -h /var/run/postgresql -l", "psql -h /tmp,other -l"),
        ("psql -v ON_ERROR_STOP=1 -c 'select 1'", "psql -v a=b -c 'select 1'"),
        ("mysql -e \"SHOW GRANTS FOR 'app'@'localhost'\"", "mysql -e 'SELECT @a'"),
        ("mysql -e 'USE shop; SHOW TABLES'", "mysql -e 'USE shop; DROP TABLE a'"),
        (r"""mysql -e "SHOW VARIABLES LIKE 'innodb\_%'" """, r"""mysql -e "SELECT '\''; DROP TABLE a; '" """),
        ("redis-cli -s /run/redis.sock object encoding a", "redis-cli -s /run/redis.sock sentinel failover a"),
        ("kubectl --kubeconfig ~/.kube/prod get --raw /healthz", "kubectl get --raw /api/v1/nodes/a/proxy/x"),
        ("ip -n blue -f inet addr", "ip -n blue link set a down"),
        ("wg show wg0 endpoints", "wg show wg0 private-key"),
        ("semanage port -l", "semanage port -a -t ssh_port_t -p tcp 22"),
        ("nstat -asz", "nstat -az"),
    ],
)
def test_everyday_reads_are_told_from_their_neighbours(read, near_miss):
    assert classify(read, RULES).read_only
    assert not classify(near_miss, RULES).read_only


def test_a_refusal_names_what_is_listed():
    assert "is-active" in classify("systemctl restart nginx", RULES).hint
    assert "--reverse" in classify("sort -o out in", RULES).hint
    assert "-readonly" in classify("sqlite3 a.db .tables", RULES).hint


def test_only_approved_hosts_are_asked():
    rules = load_rules(http_hosts=["Status.Example.org"])
    assert classify("curl https://status.example.org/up?a=1", rules).read_only
    for line in ("curl localhost", "curl status.example.org*", "psql -h other -l"):
        assert "status.example.org" in classify(line, rules).hint
        assert classify(line, rules).reason.key == "policy.host"


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("", "empty"),
        ("# nothing", "empty"),
        ("ls " + "a" * 5000, "too_long"),
        ("( " * 500 + "ls" + " )" * 500, "too_complex"),
        ("nice " * 50 + "ls", "too_complex"),
        ("ls;" * 500, "too_complex"),
        ("for a in {0}; do for b in {0}; do ls; done; done".format("x " * 400), "too_complex"),
        ("ls\u00a0-l", "hidden_character"),
        ("ls \ud800", "hidden_character"),
        ("echo 'open", "unparsed"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_limits_and_bad_input_are_named(line, key):
    assert classify(line, RULES).reason.key == f"policy.{key}"


@given(st.sampled_from(READS), st.sampled_from(WRITES), st.sampled_from(["; ", " && ", " | ", "\n"]), st.booleans())
def test_a_read_never_hides_a_write(read, write, joint, write_first):
    assert not classify(joint.join([write, read] if write_first else [read, write]), RULES).read_only


@given(st.text() | st.text("ls -a'\"\\$`{}()[]<>|&;#\n*é"))
def test_any_text_gets_a_verdict(text):
    assert Texts().tell(classify(text, RULES).reason)
