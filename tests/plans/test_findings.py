import asyncio
import socket
import threading

import pytest

from bot.config.load import parse_config
from bot.hosts.inventory.inventory import Inventory
from bot.i18n.texts import ENGLISH
from bot.plans import findings
from bot.plans.findings import findings_on, lint
from bot.plans.format.parse import parse
from bot.plans.format.plan import Check, Command, Edit, Plan, Step, Write

CHECKS = (Check("Fine.", command="true"),)


def step(action, **more):
    return Step("Do.", action=Command(action) if isinstance(action, str) else action, no_undo=True, **more)


def found(*steps, checks=CHECKS):
    plan = Plan("T", "", tuple(each if isinstance(each, Step) else step(each) for each in steps), checks)
    return [(each.key.removeprefix("drafts."), each.number) for each in lint(plan, None, None)]


@pytest.mark.parametrize(
    "command",
    [
        *("cd /srv/shop", "cd /srv || exit 1", "pushd /srv", "OLD=/srv/shop", "A='a b' B=2", "export A=1", "umask 077"),
        *("source venv/bin/activate", ". ./.env", "set -euo pipefail", "conda activate shop", "alias ll='ls -l'"),
        *("say() { echo hi; }", 'eval "$(ssh-agent -s)"', "# go\ncd /srv\nA=1", "mkdir /a && cd /a"),
        *("cd /work && { cd shop\n}", "DAY=$(date +%F)"),
    ],
)
def test_a_step_that_only_changes_its_own_shell_is_found(command):
    assert found(command, "id") == [("lost_state", 1)]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("OLD=/srv/shop; ls $OLD", "rm -r $OLD/cache"),
        ("OUT=$(mktemp)", 'cat "${OUT}"'),
        ("N=1; id", "echo $((N + 1))"),
        ("A=/a; id", "A=$A/b; ls $A"),
        ("export A=1; id", "sudo sh -c 'echo $A'"),
        ("A=1; id", "cat <<END\n$A\nEND"),
        ("read -r A < /a", "echo $A"),
        (". /srv/.env && id", 'echo "$DATABASE_URL"'),
        ("say() { echo hi; }; say", "say"),
        ("alias k=kubectl; id", "k get pods"),
        ("cd /srv/shop && git pull", "make install"),
        ("cd /srv/shop && git pull", "sudo rm -rf cache"),
        ("cd /srv/shop && git pull", "./deploy.sh"),
        ("cd /srv/shop && git pull", "cp /tmp/a ."),
        ("cd /srv/shop && git pull", "tar czf /backup/a.tgz ."),
        ("cd /srv/shop && git pull", "rsync -a . /backup/"),
        ("cd /srv/shop && git pull", "rm -rf $PWD/cache"),
        ("cd /srv/shop && git pull", "psql -f migrate.sql"),
        ("cd /srv/shop && git pull", "date > version.txt"),
        ("cd /srv/shop && git pull", Write("shop.ini", "")),
        (". /v/bin/activate && pip install shop", "python -m shop"),
        ("export KUBECONFIG=/k; kubectl get pods", "kubectl apply -f /a.yml"),
    ],
)
def test_relying_on_an_earlier_steps_shell_is_found(first, later):
    assert found(first, later) == [("needs_state", 2)]


def test_an_undo_and_a_check_have_shells_of_their_own():
    backup = step("B=/a.bak; cp /a $B", undo="mv $B /a")
    assert found(backup, checks=(Check("Kept.", command="test -s $B"),)) == [("needs_state", 1), ("needs_state", 0)]


@pytest.mark.parametrize(
    "command",
    [
        *(
            "ssh box",
            "ssh -i ~/.ssh/k -p 22 me@box",
            "ssh -t box sudo -i",
            "sudo -i",
            "sudo -iu shop",
            "sudo -u shop -s",
        ),
        *(
            "su -",
            "sudo su - shop",
            "bash",
            "/bin/bash -l",
            "python3",
            "sudo -u postgres psql shop",
            "mysql -u root -p",
        ),
        *("redis-cli -h db", "docker exec -it shop bash", "sudo nano /etc/hosts", "crontab -e", "ssh box\nuptime"),
        *("vagrant ssh", "gcloud compute ssh vm1 --zone a"),
    ],
)
def test_an_interactive_command_is_found(command):
    assert found(command) == [("interactive", 1)]


@pytest.mark.parametrize(
    "action", ["get shop-{{version}}.tgz", "echo '{{ app_dir }}'", "get {{var:v}}", Write("/a.ini", "v={{VERSION}}")]
)
def test_a_placeholder_that_nothing_fills_is_found(action):
    assert found(action) == [("placeholder", 1)]


@pytest.mark.parametrize("command", ["rm -rf /srv/{{app}}/templates/", "cp index.html /srv/{{site}}/"])
def test_a_placeholder_in_a_path_is_found_beside_a_template(command):
    assert found(command) == [("placeholder", 1)]


@pytest.mark.parametrize("command", ["rm -rf $RELEASE/cache", 'sudo chown -R shop "${APP_NAME}"/'])
def test_a_path_under_a_variable_that_nothing_sets_is_found(command):
    assert found(command) == [("never_set", 1)]


@pytest.mark.parametrize(
    "label", ["### Rollback (only if it fails)\n", "**Roll back:**\n", "### Návrat zpět\n", "2. Rollback plan\n"]
)
def test_a_way_back_among_the_steps_is_found(label):
    plan = parse(f"# T\n## Steps\n1. Deploy.\n\n{label}1. Switch the release.")
    assert "drafts.rollback_step" in [each.key for each in lint(plan, None, None)]


def test_a_backup_or_a_note_on_undoing_is_no_way_back():
    steps = "1. Look.\n### Back up\n2. Copy it.\n   Rollback: delete the copy.\n3. Revert the bad commit.\n   Undo:"
    assert [each.key for each in lint(parse(f"# T\n## Steps\n{steps}"), None, None)] == ["drafts.no_verification"]


def test_a_command_too_long_to_start_is_found():
    assert found("id", "echo " + "ž" * 50_000, step("id", undo="x" * 100_001)) == [("too_long", 2), ("too_long", 3)]


@pytest.mark.parametrize(
    "steps",
    [
        *(
            f"1. {word} 1: apt\n2. {word} 2: pip"
            for word in ("Option", "Solution", "Možnost", "Možnosť", "Opción", "Opção")
        ),
        *(f"1. **{word} A** apt\n2. **{word} B** pip" for word in ("Variante", "Wariant", "Вариант", "Варіант")),
        "### Option 1\n1. apt\n### Option 2\n1. pip",
        "**Option 1**\n1. apt\n\n**Option 2**\n1. pip",
        "1. By apt (method 1)\n2. By pip (method 2)",
        "1. Use apt.\n2. Alternatively, use pip.",
        "1. Použij apt.\n2. Nebo použij pip.",
    ],
)
def test_alternatives_in_one_run_are_found(steps):
    assert "drafts.alternatives" in [each.key for each in lint(parse(f"# T\n## Steps\n{steps}"), None, None)]


def test_options_that_were_only_weighed_are_no_alternatives():
    plan = parse("# T\nOption 1: apt\nOption 2: pip\n## Steps\n1. Option 1: apt\n2. Set option 3.\n3. Order more.")
    assert [each.key for each in lint(plan, None, None)] == ["drafts.no_verification"]


@pytest.mark.parametrize(
    "steps",
    [
        ["cd /a && make", "cd /a && make install", "systemctl reload a", "git -C /a status", "rm /a/b", "npm i -g b"],
        ["cd app && make", "cp app/out /srv", "echo a | grep -q a", "cat <<END > /a\nb\nEND", "id 2>&1 >/dev/null"],
        ["(cd /a && make)", "make"],
        ["cd /a && make", "tar czf /b.tgz -C /a .", "psql -f /a/b.sql", "vagrant ssh -c id"],
        ["rm -r $HOME/a", 'rm -r "${A:?}/b"', "B=/b; rm -r $B/c", "ls $C/d"],
        ["A=1 B=2 run", "cd /a && echo b > c", "mkdir -m 755 /b", "dmesg | grep -A 3 error"],
        ["cd /a && make && cd -", "make"],
        [step("cd /a && make", host="web1"), step("make", host="web2")],
        [
            "A=1; echo $A",
            "A=2; echo $A",
            "for A in 1 2; do echo $A; done",
            "read A < /a; echo $A",
            "awk '{print $A}' /a",
        ],
        ["A=1; echo $A", "cat > /a <<'END'\n$A\nEND", "echo \\$A", ". /a.env; echo $A"],
        [
            "export PATH=$PATH:/a; b",
            "echo $PATH $HOME",
            "set -e\numask 077\ntouch /a",
            "A=1 make -C /a",
            "out=$(backup)",
        ],
        [". /v/bin/activate && pip install a", "/v/bin/python -m a", ". /v/bin/activate && python -m a"],
        ["ssh box uptime", "ssh -p 22 box 'id'", "ssh box < /a", "ssh -fN -L 1:a:1 box", "ssh box <<END\nid\nEND"],
        ["sudo -i id", "sudo -v", "su - shop -c id", "bash /a.sh", "echo id | bash", "python3 -V", "bash -s <<< id"],
        ["psql -Atc 'select 1'", "psql shop < /a", "mysql -e 'select 1'", "redis-cli ping", "sqlite3 /a .dump"],
        ["docker exec shop sh -c id", "docker run -dit alpine sh", "visudo -c", "crontab -l", "top -bn1"],
        ["docker ps --format '{{.Names}} {{json .}} {{range .A}}{{ end }}'", "echo {{secret:a}} '${{ github.sha }}'"],
        [Write("/a.j2", "{{ a }}"), Write("/b", "{{b}}"), "sed -i 's/{{b}}/1/' /b", Edit("/c", "1 {{c}}", "2 {{c}}")],
        [
            "mysqldump shop",
            "supervisorctl status",
            "docker exec shop which bash",
            "ansible all -m debug -a 'msg={{ inventory_hostname }}'",
        ],
    ],
)
def test_a_sound_plan_has_no_findings(steps):
    assert found(*steps) == []


def test_saying_that_there_is_no_undo_is_enough():
    assert found(Step("Do.", action=Command("rm -r /a"))) == [("no_undo", 1)]
    assert found(step("rm -r /a")) == []


async def test_the_lint_leaves_the_event_loop_free_and_waits_for_no_silent_host(monkeypatch, tmp_path):
    threads = []
    monkeypatch.setattr(findings, "syntax_error", lambda command: threads.append(threading.current_thread()))
    monkeypatch.setattr(findings, "PROBE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = f"{{address: 127.0.0.1, port: {silent.getsockname()[1]}, known_hosts: {tmp_path}/known}}"
        config = parse_config(f"hosts: {{mute: {host}}}", tmp_path / "config.yaml")
        inventory = Inventory(config)
        async with asyncio.timeout(8):  # less than SSH's own patience
            assert await findings_on(Plan("T", "", (step("id", host="mute"),)), config, inventory) == []
    await inventory.close()
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize("rest", ["## Steps if it fails\n- B", "## Další kroky\n1. B", "## Database\n2. B"])
def test_a_later_list_that_may_be_meant_as_steps_opens_as_context_with_a_finding(rest):
    plan = parse(f"# T\n## Steps\n1. A\n{rest}\n")
    assert len(plan.steps) == 1 and plan.context.endswith("B")
    assert ENGLISH.tell(lint(plan, None, None)[0].phrase).startswith("Line 4: the list under this heading will not run")


def test_a_step_for_another_host_between_draining_and_enabling_is_found():
    drain, work, other = step("id", host="web", via="lb"), step("id", host="web"), step("id", host="db")
    assert found(drain, work, other, work, drain) == [("split_stage", 3)]
    assert found(drain, work, drain, other, drain, work, drain) == found(other, drain, work, drain) == []


def test_a_links_target_and_a_value_do_not_rely_on_an_earlier_cd():
    assert found("cd /srv && make", "ln -sfn releases/2 /srv/now", "rm {{host:dir}}/old") == []


@pytest.mark.parametrize(
    ("text", "command", "blind"),
    [
        ("The site answers.", "curl -sS https://shop.example/health", True),
        ("The certificate is valid.", "curl -sS http://shop.example", True),
        ("The certificate is valid.", "curl -sS -o /dev/null https://shop.example", False),
        ("Certifikát platí.", "curl -sSI https://shop.example", False),
        ("TLS works.", "curl -sS https://shop.example", False),
        ("It connects.", "curl -sS --tlsv1.3 https://shop.example", False),
        ("Mail answers.", "curl -sS smtps://mail.example", False),
    ],
)
def test_curl_needs_no_fail_flag_where_only_the_connection_is_tested(text, command, blind):
    checked = Plan("Title", "", (Step("Do it."),), (Check(text, command=command),))
    waited = Plan("Title", "", (Step(text, action=Command(command), wait=60),), ())
    for plan in (checked, waited):
        assert [each.key for each in lint(plan, None, None)] == ["drafts.blind_curl"] * blind
