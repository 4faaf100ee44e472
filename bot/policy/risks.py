"""What a person should notice before approving a command or a file change. These are warnings, never a guard."""

import posixpath
import re
import shlex
from enum import StrEnum
from functools import lru_cache

from bot.domain.problem import Phrase
from bot.policy.commands.classify import classify
from bot.policy.commands.loose import Outline, base_name, descendants, outline
from bot.policy.commands.rules import Rules, load_rules
from bot.policy.commands.syntax import parse


class Risk(StrEnum):
    WIPES_DISK = "wipes_disk"
    DELETES_RECURSIVELY = "deletes_recursively"
    DROPS_DATA = "drops_data"
    REBOOTS = "reboots"
    CHANGES_LOGIN = "changes_login"
    CHANGES_FIREWALL = "changes_firewall"
    CHANGES_NETWORK = "changes_network"
    RUNS_DOWNLOAD = "runs_download"
    FORCE_PUSHES = "force_pushes"
    DISCARDS_WORK = "discards_work"
    STOPS_SERVICE = "stops_service"
    KILLS_PROCESSES = "kills_processes"
    REMOVES_PACKAGES = "removes_packages"
    CHANGES_PERMISSIONS = "changes_permissions"
    RUNS_AS_ROOT = "runs_as_root"

    @property
    def phrase(self) -> Phrase:
        return Phrase(f"policy.risk_{self.value}")

    @property
    def locks_out(self) -> bool:
        """Whether a mistake could shut the bot out of the host."""
        return self in (Risk.CHANGES_LOGIN, Risk.CHANGES_FIREWALL, Risk.CHANGES_NETWORK)


def _unit_change(units: str) -> str:
    verbs = r"(?:start|stop|kill|disable|enable|mask|[a-z-]*restart|[a-z-]*reload)"
    unit = rf"(?:{units})(?:\.service|\.socket)?"
    return rf"systemctl {ANY}{verbs} {ANY}{unit}|(?:(?:rc-)?service |invoke-rc\.d )?{unit} {verbs}"


ANY = r"(?:\S+ )*?"
# Matched against the start of a command's words, up to a word's end.
COMMANDS = {
    Risk.WIPES_DISK: rf"mkfs\S*|mke2fs|mkswap|wipefs|blkdiscard|[sc]?fdisk|s?gdisk|parted|(?:lv|vg|pv)remove|pvcreate"
    rf"|dd {ANY}of=/dev/(?!null|std)\S+|shred {ANY}/dev/\S+|cryptsetup {ANY}(?:luksFormat|erase)"
    r"|zpool (?:destroy|create)",
    Risk.DELETES_RECURSIVELY: rf"rm {ANY}(?:-[a-zA-Z]*[rR][a-zA-Z]*|--r[a-z]*)"
    rf"|find {ANY}(?:-delete|-exec(?:dir)? \S*rm)"
    rf"|rsync {ANY}--del\S*|git {ANY}clean {ANY}(?:-[a-z]*f[a-zX]*|--force)",
    Risk.DROPS_DATA: rf"dropdb|shred|truncate|mysqladmin {ANY}drop|redis-cli {ANY}(?i:flushall|flushdb|del|unlink)"
    rf"|zfs (?:destroy|rollback)|(?:docker|podman) (?:volume rm|(?:volume|system) prune)|kubectl {ANY}delete"
    rf"|(?:docker|podman)[ -]compose {ANY}down {ANY}(?:-v|--volumes)|helm {ANY}(?:uninstall|delete)"
    rf"|(?:terraform|tofu) {ANY}-?destroy|crontab {ANY}-r",
    Risk.REBOOTS: rf"reboot|shutdown(?! -c)|poweroff|halt|kexec|(?:tel)?init [016]"
    rf"|systemctl {ANY}(?:reboot|soft-reboot|poweroff|halt|kexec|suspend|hibernate|rescue|emergency)",
    Risk.CHANGES_LOGIN: rf"passwd|chpasswd|usermod|userdel|deluser|chsh|chage|gpasswd|visudo|pam-auth-update"
    r"|ssh-copy-id"
    rf"|{_unit_change('sshd?|dropbear')}",
    Risk.CHANGES_FIREWALL: r"ip6?tables(?:-nft|-legacy)?(?:-restore|-apply)?|nft|ufw|firewall-cmd|ipset|pfctl"
    rf"|netfilter-persistent|{_unit_change('ufw|nftables|firewalld|ip6?tables|netfilter-persistent|fail2ban')}",
    Risk.CHANGES_NETWORK: rf"(?:ip|tc|route) {ANY}(?:add|del|delete|set|flush|change|replace|a?append)|ifup|ifdown"
    rf"|ifconfig \S+ \S+|netplan {ANY}(?:apply|try|set)|nmcli|dhclient|wg-quick|networkctl"
    rf"|{_unit_change('networking|network|NetworkManager|systemd-networkd|tailscaled')}",
    Risk.FORCE_PUSHES: rf"git {ANY}push {ANY}(?:-[a-z]*f[a-z]*|--force\S*|--mirror|--delete|[+:]\S+)",
    Risk.DISCARDS_WORK: rf"git {ANY}(?:reset {ANY}--hard|checkout {ANY}(?:--|\.|-f)|restore(?! --staged)"
    r"|stash (?:drop|clear)"
    rf"|branch {ANY}-D)",
    Risk.STOPS_SERVICE: rf"(?:systemctl|service|rc-service|supervisorctl|pm2|docker|podman|docker-compose|apache2?ctl)"
    rf" {ANY}(?:stop|[a-z-]*restart|kill|down|mask|disable {ANY}--now)|nginx -s (?:stop|quit)"
    rf"|kubectl {ANY}(?:drain|rollout restart)",
    Risk.KILLS_PROCESSES: r"kill(?! -[0l]\b)|pkill|killall",
    Risk.REMOVES_PACKAGES: rf"(?:apt|apt-get|dnf|yum|zypper|snap|apk) {ANY}(?:remove|purge|autoremove|erase|del)"
    r"|dpkg (?:-[rP]|--remove|--purge)|rpm -e|pacman -R\w*",
    Risk.CHANGES_PERMISSIONS: rf"ch(?:mod|own|grp) {ANY}(?:-[a-z]*R[a-z]*|--recursive|0?777)",
}
PATHS = {
    Risk.CHANGES_LOGIN: r"(?:^|/)(?:sshd_config[^/]*(?:/|$)|authorized_keys2?$|sudoers(?:\.d)?(?:/|$)|\.ssh$)"
    r"|(?:^|/)etc/(?:ssh$|ssh/ssh_host_|pam\.(?:d|conf)|security(?:/|$)|(?:passwd|g?shadow|group|nologin|nsswitch\.conf)$"
    r"|hosts\.(?:allow|deny)$)",
    Risk.CHANGES_FIREWALL: r"(?:^|/)etc/(?:sysconfig/|default/)?(?:nftables|ufw|ip6?tables|firewalld|fail2ban"
    r"|pf\.conf)\b",
    Risk.CHANGES_NETWORK: r"(?:^|/)etc/(?:(?:netplan|network|NetworkManager|systemd/network|wireguard)(?:/|$)"
    r"|sysconfig/network|systemd/networkd\.conf|dhcpcd\.conf)",
}
DESTRUCTIVE_SQL = (
    r"(?i)\b(?:drop\s+(?:table|database|schema|column|owned)|truncate\s|delete\s+from)|\.drop(?:Database)?\("
)
DATABASE_CLIENTS = {"psql", "mysql", "mariadb", "sqlite3", "mongo", "mongosh", "clickhouse-client"}
INTERPRETER = r"(?:(?:ba|da|z|k)?sh|python[\d.]*|perl|ruby|node)"
DOWNLOAD_RUN = (
    rf"\b(?:curl|wget)\b[^;\n]{{0,2000}}\|\s*(?:(?:sudo|env)\s+(?:-\S+\s+|\w+=\S*\s+)*)?"
    rf"(?:\S*/)?{INTERPRETER}\b(?! -[mc] )"
    rf"|(?:\b(?:{INTERPRETER}|eval|source)|(?:^|\s)\.)\s+(?:-\w+\s+)*[\"']?(?:[<$]\(|`)\s*(?:curl|wget)\b"
)
BUILTIN = re.compile(
    r"[.:\[]|alias|break|cd|command|continue|declare|echo|eval|exec|exit|export|false|getopts|hash|kill|let|local|popd"
    r"|printf|pushd|pwd|read|readonly|return|set|shift|shopt|source|test|trap|true|type|ulimit|umask|unset|wait"
)
MAX_WORDS = 100  # of one command, matched against the patterns
BUNDLED_RULES = load_rules()


@lru_cache(maxsize=1024)
def command_risks(command: str) -> tuple[Risk, ...]:
    """Gravest first. A command that is known to be a read has none of its own, whatever it names."""
    found = outline(command)
    changing = [words for words in found.commands if not classify(shlex.join(words), BUNDLED_RULES).read_only]
    risks = {risk for path in _paths(changing, found.targets) for risk in path_risks(path)}
    for program, *arguments in changing:
        text = " ".join([base_name(program), *(re.sub(r"\s", "_", each) or "_" for each in arguments[:MAX_WORDS])])
        risks |= {risk for risk, pattern in COMMANDS.items() if re.match(f"(?:{pattern})(?: |$)", text)}
    if any(re.match(r"/dev/(?:[shv]d|xvd|nvme|mmcblk|md\d|mapper/)", target) for target in found.targets):
        risks.add(Risk.WIPES_DISK)
    if _drops_rows(found, changing):
        risks.add(Risk.DROPS_DATA)
    if re.search(DOWNLOAD_RUN, command.replace("\\\n", " ")):
        risks.add(Risk.RUNS_DOWNLOAD)
    if {"sudo", "doas", "su", "pkexec"} & {*found.wrappers, *(base_name(words[0]) for words in found.commands)}:
        risks.add(Risk.RUNS_AS_ROOT)
    return tuple(risk for risk in Risk if risk in risks)


def path_risks(path: str) -> tuple[Risk, ...]:
    return tuple(risk for risk, pattern in PATHS.items() if re.search(pattern, posixpath.normpath(path)))


def programs(command: str) -> list[str]:
    """The programs that a line starts, as written, without wrappers, builtins and names that hold a variable."""
    names = (words[0] for words in outline(command).commands)
    functions = re.findall(r"(?<![\w-])([\w-]+)\s*\(\)", command) + re.findall(r"\bfunction\s+([\w-]+)", command)
    wanted = (name for name in names if not (BUILTIN.fullmatch(name) or name in functions or re.search("[$`]", name)))
    return list(dict.fromkeys(wanted))


def named_paths(command: str) -> list[str]:
    """Literal arguments that look like paths, and the targets of redirects."""
    found = outline(command)
    return [path for path in _paths(found.commands, found.targets + found.sources) if not re.search(r"[$`*?{]", path)]


def syntax_error(command: str) -> str | None:
    """Where bash's grammar fails, in English, or None."""
    root = parse(command)
    if not root.has_error:
        return None
    node = next((each for each in descendants(root) if each.is_error or each.is_missing), root)
    near = (node.text or b"").decode(errors="replace").strip()[:40]
    fault = f"missing {node.type}" if node.is_missing else f"unexpected or unfinished text: {near}"
    return f"line {node.start_point[0] + 1}: {fault}"


def is_validation(command: str, rules: Rules) -> bool:
    """Whether the line only reads, tests, lints or type-checks. A runner executes the project's code: never as root."""
    if classify(command, rules).read_only:
        return True
    verdict = classify(command, rules.with_runners)
    return verdict.read_only and not verdict.sudo


def _paths(commands: list[list[str]], targets: list[str]) -> list[str]:
    values = (re.sub(r"^[\w-]+=", "", word) for words in commands for word in words[1:] if not _is_script(words, word))
    paths = [value for value in values if re.fullmatch(r"(?:~|\.{0,2})/.*|[\w.][\w@*-]*[/.][\w./@*-]*", value)]
    paths += [word for words in commands for word in words[1:] if re.fullmatch(r"\w+", word) and path_risks(word)]
    paths += [word for words in commands for word in words[1:] if word.startswith("$") and "/" in word]
    ignored = r"/dev/(?:null|std\w+)|[\d./]*\d"
    return list(dict.fromkeys(path for path in [*paths, *targets] if path and not re.fullmatch(ignored, path)))


def _is_script(words: list[str], word: str) -> bool:
    return base_name(words[0]) in ("sed", "awk") and bool(re.match(r"s/.*/.*/|/.*/ ?(?:[dp]?$|\{|s/)", word))


def _drops_rows(found: Outline, changing: list[list[str]]) -> bool:
    if not any(base_name(word) in DATABASE_CLIENTS for words in changing for word in words):
        return False
    texts = [*found.input_texts, *(word for words in found.commands for word in words[1:])]
    return any(re.search(DESTRUCTIVE_SQL, text) for text in texts)
