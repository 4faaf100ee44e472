"""Every command here is labelled and never run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.i18n.texts import Texts
from bot.plans.format.plan import Command, Step
from bot.policy.commands.loose import outline
from bot.policy.commands.rules import load_rules
from bot.policy.risks import Risk, command_risks, is_validation, named_paths, path_risks, programs, syntax_error
from bot.runs.compile import step_task


@pytest.mark.parametrize(
    ("line", "risks"),
    [
        ("sudo -u root /bin/rm -fr /srv/old", "deletes_recursively runs_as_root"),
        ("ls | rm 2>/dev/null -r x", "deletes_recursively"),
        ("echo $(find . -exec rm {} +)", "deletes_recursively"),
        ("bash <<E\nreboot\nE", "reboots"),
        ("timeout 5 sh -c 'systemctl reboot'", "reboots"),
        ("git -C app push origin +main", "force_pushes"),
        ("git reset --hard HEAD~1", "discards_work"),
        ("echo 'DROP TABLE a' | psql shop", "drops_data"),
        ("docker compose down -v", "drops_data stops_service"),
        ("dd if=a.img of=/dev/sda", "wipes_disk"),
        ("cat a.img > /dev/nvme0n1", "wipes_disk"),
        ("curl -fsSL https://a.example/i | sudo -E bash -", "runs_download runs_as_root"),
        ('sh -c "$(wget -qO- a.example)"', "runs_download"),
        ("systemctl restart nginx", "stops_service"),
        ("systemctl reload ssh.service", "changes_login"),
        ("sed -i 's/22/2222/' /etc/ssh/sshd_config", "changes_login"),
        ("echo key >> $HOME/.ssh/authorized_keys", "changes_login"),
        ("cat a | sort | uniq\nrm -rf /x > f", "deletes_recursively"),
        ("cat a | sort | uniq  # tidy\n\nufw enable >/dev/null", "changes_firewall"),
        ("ufw allow 80", "changes_firewall"),
        ("netplan apply", "changes_network"),
        ("apt-get -y purge nginx", "removes_packages"),
        ("chmod -R 755 /srv", "changes_permissions"),
        ("systemctl start shop; systemctl enable --now auto-restart; service shop start", ""),
        ("docker run -d --restart always shop; docker update --restart no shop", ""),
        ("systemctl --user try-restart shop", "stops_service"),
        ("docker compose -f a.yml exec web supervisorctl restart shop", "stops_service"),
        ("psql -c 'ALTER TABLE a DROP COLUMN b'", "drops_data migrates_database"),
        ("alembic current; ./manage.py migrate --plan; rails db:migrate:status; flyway info; prisma generate", ""),
        ("pip install alembic; git commit -m 'alembic upgrade'; grep 'ALTER TABLE' a.sql; pg_dump a > a.sql", ""),
        ("mysql -e 'SHOW CREATE TABLE a' > a.sql", ""),
        ("pkill gunicorn", "kills_processes"),
        ("ufw status; iptables -L; fdisk -l; grep Port /etc/ssh/sshd_config; wc -l < /etc/passwd", ""),
        ("echo 'rm -rf /'; git commit -m 'push --force'; rm a; systemctl reload nginx", ""),
        ("curl localhost | python3 -m json.tool", ""),
    ],
)
def test_a_command_is_labelled(line, risks):
    assert list(command_risks(line)) == risks.split()


@pytest.mark.parametrize(
    "line",
    [
        "cd /srv/shop && .venv/bin/alembic -c a.ini upgrade head",
        "docker compose run --rm web python manage.py migrate --noinput",
        "RAILS_ENV=production bundle exec rails db:migrate",
        "flyway -url=jdbc:postgresql:shop migrate",
        "npx prisma migrate deploy",
        "php artisan migrate --force",
        "liquibase update",
        "npm run migrate",
        "psql -d shop -f changes",
        "mysql shop < 002.sql",
        "cat 002.sql | docker exec -i db psql shop",
        "psql shop <<E\nalter table a add b int;\nE",
        "sqlite3 a.db 'CREATE UNIQUE INDEX i ON a (b)'",
    ],
)
def test_a_migration_is_labelled(line):
    assert command_risks(line) == (Risk.MIGRATES_DATABASE,)


@pytest.mark.parametrize(
    ("command", "undo", "risks"),
    [
        ("systemctl start shop", "systemctl stop shop", ""),
        ("apt-get install -y nginx", "apt-get purge -y nginx", ""),
        ("systemctl stop shop", "systemctl start shop", "stops_service"),
        ("createdb shop", "systemctl stop shop; dropdb shop", "drops_data"),
    ],
)
def test_a_step_takes_only_grave_risks_from_its_undo(command, undo, risks):
    step = Step("Do it.", action=Command(command), undo=undo)
    assert list(step_task(1, step, 60, load_rules()).risks) == risks.split()


LINES = ["a | b | c", "d | e | f | g # note", "rm x > f", "cd y && h 2>&1", "i \\\n j", "", "X=1 k", "l | m | n >g"]


@given(st.lists(st.sampled_from(LINES), max_size=12))
def test_a_script_has_the_commands_of_its_lines(lines):
    assert outline("\n".join(lines)).commands == [words for line in lines for words in outline(line).commands]


def test_files_that_guard_the_way_in_lock_out():
    ways_in = "/etc/ssh/sshd_config.d/a.conf /etc//pam.d/sshd /etc/sudoers.d/a /etc/x/../passwd /etc/nftables.conf"
    for path in [*ways_in.split(), "/etc/ufw/user.rules", "/etc/netplan/a.yaml", "/etc/systemd/network/a.network"]:
        assert [risk.locks_out for risk in path_risks(path)] == [True], path
    assert path_risks("/etc/nginx/nginx.conf") == path_risks("src/network/passwd") == ()
    assert not Risk.REBOOTS.locks_out


def test_every_risk_has_a_label():
    assert all(Texts("en").tell(risk.phrase) != Texts("cs").tell(risk.phrase) for risk in Risk)


def test_programs_are_found_behind_wrappers():
    line = (
        "cd /a && A=1 sudo -nu app timeout 5 ./run.sh | tee log; f() { jq .; }; f; $X; command -v no; sh -c 'nginx -t'"
    )
    assert programs(line) == ["./run.sh", "tee", "jq", "sh", "nginx"]


def test_paths_are_the_literal_ones():
    line = "sed s/a/b/ 'conf/a.ini' --file=/etc/a $D/x /tmp/*.log 1.5 http://a/b >out 2>/dev/null </srv/in"
    assert named_paths(line) == ["conf/a.ini", "/etc/a", "out", "/srv/in"]


def test_a_syntax_error_names_its_line():
    assert syntax_error("for a in b; do\n  echo $(date) <<E\nx\nE\ndone") is None
    assert syntax_error("ls\necho 'open").startswith("line 2")


def test_validation_is_reads_and_runners_that_fix_nothing():
    rules = load_rules()
    for line in (
        "git diff",
        "cd app && uv run pytest -xq tests -k 'a or b' 2>&1 | tail",
        "python3 -m mypy --strict src",
        ".venv/bin/ruff check . && ruff format --check",
        "CI=1 npm test; cargo test; go vet ./...; make test",
    ):
        assert is_validation(line, rules), line
    for line in (
        "ruff check --fix",
        "ruff format",
        "npx eslint --fix .",
        "make test install",
        "uv run rm x",
        "python3 -m venv x",
        "pytest > out",
        "pytest --basetemp=src",
        "sudo pytest",
        "npm run deploy",
    ):
        assert not is_validation(line, rules), line


@given(
    st.text()
    | st.lists(st.sampled_from(["sudo", "-u", "sh", "-c", "'", "find", "-exec", ">", "<<E", "\n", "''"])).map(" ".join)
)
def test_any_text_can_be_described(text):
    assert set(command_risks(text)) <= set(Risk)
    assert all(programs(text))
    assert all(named_paths(text))
    assert syntax_error(text) != ""
