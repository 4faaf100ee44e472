import pytest

from bot.config.load import ConfigError, parse_config
from bot.hosts.inventory.inventory import Inventory
from tests.fakes.machines import refused

INI = """
solo ansible_host=192.0.2.1
[web]  # the shop
web[08:12:2]:2222 dir="/srv/my shop"  # a comment
web-[b:c] version=1.10 mode=0640
; web99
[db]
db1 ansible_user=postgres ansible_ssh_private_key_file=keys/db
[shop:children]
db
web
unused
[unused]
[web:vars]
dir='/srv/web'
[all:vars]
ansible_user = deploy
"""
YAML = """
all:
  vars: {ansible_user: deploy}
  hosts:
    solo: {ansible_host: 192.0.2.1}
  children:
    web:
      vars: {dir: /srv/web}
      hosts:
        web[08:12:2]:2222: {dir: /srv/my shop}
        web-[b:c]: {version: 1.10, mode: 0640}
    shop:
      children:
        db:
          hosts:
            db1: {ansible_user: postgres, ansible_ssh_private_key_file: keys/db}
        web:
        unused:
"""
VAULT = "$ANSIBLE_VAULT;1.1;AES256\n6231\n"


@pytest.fixture
def load(tmp_path):
    def load(text, name="hosts.ini", config="", files=None):
        for path, content in {name: text, **(files or {})}.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(content.encode())
        return parse_config(f"inventory: {name}\n{config}", tmp_path / "config.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "name"),
    [(INI, "hosts.ini"), ("\ufeff" + INI.replace("\n", " \r\n"), "hosts"), (YAML, "hosts.YML"), (YAML, "hosts")],
)
def test_hosts_and_groups_come_in_file_order(load, tmp_path, text, name):
    config = load(text, name)
    web, hosts, members = ("web08", "web10", "web12", "web-b", "web-c"), config.hosts, Inventory(config).members
    assert (members("web"), members("shop"), members("all")) == (web, ("db1", *web), ("solo", *web, "db1"))
    assert set(config.groups) == {"all", "ungrouped", "web", "db", "shop"}
    assert (hosts["solo"].address, hosts["web10"].port, hosts["web10"].user) == ("192.0.2.1", 2222, "deploy")
    assert (hosts["db1"].user, hosts["db1"].key_file) == ("postgres", tmp_path / "keys/db")
    assert hosts["web08"].vars == {"dir": "/srv/my shop"}
    assert hosts["web-c"].vars == {"dir": "/srv/web", "version": "1.10", "mode": "0640"}


def test_variables_follow_ansibles_precedence(load):
    def sets(value, names, sign="="):
        return "".join(f"{name}{sign}{value}\n" for name in names)

    text = "[z:children]\nb\nc\nfirst\n[b]\nh h=host i=host\n[c]\nh\n[first]\nh\n"
    text += f"[all:vars]\n{sets('all', 'abcdefghi')}[z:vars]\n{sets('parent', 'bcdefghi')}"
    text += f"[c:vars]\n{sets('later', 'defghi')}[b:vars]\n{sets('child', 'cdefghi')}"
    text += "[first:vars]\nansible_group_priority=0\nc=no\nd=no\n"
    files = {
        "group_vars/all.yml": sets("all-file", "efghi", ": "),
        "group_vars/z/1.yaml": sets("one", "fghi", ": "),
        "group_vars/z/2/more": sets("two", "ghi", ": "),
        "group_vars/z/3.yml~": "g: backup",
        "host_vars/h.json": '{"i": "host-file"}',
    }
    found = load(text, files=files).hosts["h"].vars
    assert list(found.values()) == ["all", "parent", "child", "later", "all-file", "one", "two", "host", "host-file"]


def test_secrets_and_what_is_not_plain_never_become_variables(load):
    variables = """
        ansible_become_password: hunter2
        ansible_ssh_pass: abc
        vault_db: hunter2
        apiKey: hunter2hunter2
        url: postgresql://shop:hunter2@db/shop
        hook: ghp_0123456789abcdefghijABCDEFGHIJ012345
        sealed: !vault "$ANSIBLE_VAULT;1.1;AES256"
        dir: "{{ base }}/shop"
        ports: [80]
        motd: "a\\nb"
        name: other
        keyboard: cz
    """
    files = {"host_vars/h/vars.yml": variables, "host_vars/h/vault.yml": VAULT}
    config = load("h dir=/overridden list=[1,2]", files=files)
    assert config.hosts["h"].vars == {"keyboard": "cz"}
    assert "vault.yml" in config.inventory_notes[0]


def test_the_config_overrides_field_by_field(load):
    text = "[db]\ndb1:2222 ansible_user='{{ who }}' a=1 b=2 ansible_ssh_common_args='-J gate'\n[web]\nweb[1:2]"
    own = "hosts: {db1: {two_person: true, user: me, vars: {b: 3}}, extra: }\ngroups: {web: [web2], x: [db, extra]}"
    config = load(text, config=own)
    host = config.hosts["db1"]
    assert (host.port, host.user, host.jump, host.vars) == (2222, "me", "gate", {"a": "1", "b": "3"})
    assert config.approvals_needed(["db1"]) == 2
    assert Inventory(config).members("web,x") == ("web2", "db1", "extra")
    with pytest.raises(ConfigError, match="write that instead of DB1"):
        load("db1", config="hosts: {DB1: {two_person: true}}")


@pytest.mark.parametrize(
    "arguments",
    [
        "-o ProxyJump=me@gate -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null",
        "-C -J me@gate",
        '-o ProxyCommand="ssh -W %h:%p -q me@gate"',
    ],
)
def test_a_jump_host_is_kept(load, arguments):
    host = load(f"h\n[all:vars]\nansible_ssh_common_args='{arguments}'").hosts["h"]
    assert (host.jump, host.known_hosts, host.vars) == ("me@gate", None, {})


def test_what_is_no_ssh_host_or_no_group_is_left_out(load):
    config = load("[local]\nlocalhost ansible_connection=local\n[db]\ndb\n[shop:children]\ndb\nlocal")
    assert (list(config.hosts), config.groups) == (["db"], {"all": ("db",), "shop": ("db",)})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("h ansible_host='{{ ip }}'", "host h: ansible_host is a template"),
        ("h ansible_connection='{{ how }}'", "ansible_connection is a template"),
        ("all: {hosts: {h: {ansible_user: !vault hunter2}}}", "ansible_user is a template, a vault value"),
        ("h ansible_ssh_common_args='-o ProxyCommand=hunter2'", "has proxycommand, which planbot can't follow"),
        ("h ansible_ssh_extra_args='-p 2222'", "has -p"),
        ("h:70000", "port must be a number"),
        ("\nh ansible_password=a hunter2", "line 2: expected name=value"),
        ("h ansible_password='hunter2", "line 1: No closing quotation"),
        ("all:\n  vars: {ansible_password: hunter2: x}", "line 2: this YAML is not valid"),
        ("web[3:1]", "[3:1] is no range"),
        ("web[01:100]", "is no range"),
        ("web[1:99999999999999999999]", "more than 100,000"),
        ("w[1:999]x[1:999]", "more than 100,000"),
        ("2001:db8::1", "IPv6"),
        ("[web:var]\na=1", "a section is"),
        ("[wbe:vars]\na=1", "no section [wbe]"),
        ("[a:children]\nb", "no section [b]"),
        ("[a:children]\nb\n[b:children]\na", "contains itself"),
        ("[db]\ndb\ndb2", "the host db has that name"),
        ("web:\n  host: {a: }", "has the key host"),
        ("web:\n  hosts: [a]", "web.hosts must be names"),
        ("plugin: amazon.aws.aws_ec2", "plugins are not run"),
        ("all: &a {children: {b: *a}}", "not valid, or too big"),
        (VAULT, "encrypted"),
    ],
)
def test_what_is_not_understood_is_refused_without_repeating_a_password(load, text, said):
    with pytest.raises(ConfigError) as error:
        load(text)
    assert said in str(error.value) and "hunter2" not in str(error.value)


def test_a_script_is_never_run(load, tmp_path):
    (tmp_path / "hosts").touch(0o755)
    with pytest.raises(ConfigError, match="is a program"):
        load(f"#!/bin/sh\ntouch {tmp_path}/ran\n", "hosts")
    assert not (tmp_path / "ran").exists()
    assert list(load("web1", "hosts").hosts) == ["web1"]


@pytest.mark.parametrize("name", ["missing.ini", "."])
def test_the_inventory_must_be_a_file(tmp_path, name):
    with pytest.raises(ConfigError, match=r"line 1: inventory: Can't read .* Name one INI or YAML file"):
        parse_config(f"inventory: {name}", tmp_path / "config.yaml")


async def test_no_tool_reads_the_inventory_or_its_variables(load, tmp_path):
    (tmp_path / "host_vars").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "host_vars/h.yml").symlink_to(tmp_path / "shared.yml")
    (tmp_path / "hosts.ini").symlink_to(tmp_path / "elsewhere/real.ini")
    files = {"elsewhere/real.ini": "h", "group_vars/all.yml": "a: 1", "shared.yml": "b: 2", "other": "x"}
    config = load("", files=files)
    assert config.hosts["h"].vars == {"a": "1", "b": "2"}
    here = Inventory(config).get("")
    assert await here.read(str(tmp_path / "other"), limit=9) == b"x"
    for name in ("elsewhere/real.ini", "group_vars/all.yml", "shared.yml"):
        with refused("protected"):
            await here.read(str(tmp_path / name), limit=9)
