"""What a person should notice before approving a command or a file change. These are warnings, never a guard."""

import posixpath
import re
import shlex
from enum import StrEnum
from functools import lru_cache

from bot.domain.package_data import data_patterns
from bot.domain.problem import Phrase
from bot.policy.commands.classify import classify
from bot.policy.commands.loose import Outline, base_name, descendants, outline
from bot.policy.commands.rules import Rules, load_rules
from bot.policy.commands.syntax import parse


class Risk(StrEnum):
    WIPES_DISK = "wipes_disk"
    DELETES_RECURSIVELY = "deletes_recursively"
    DROPS_DATA = "drops_data"
    MIGRATES_DATABASE = "migrates_database"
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


_PATTERNS = data_patterns("policy/risks.toml")
BUILTIN = re.compile(_PATTERNS["builtin"])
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
        risks |= {Risk(risk) for risk, start in _PATTERNS["commands"].items() if re.match(f"(?:{start})(?: |$)", text)}
    if any(re.match(r"/dev/(?:[shv]d|xvd|nvme|mmcblk|md\d|mapper/)", target) for target in found.targets):
        risks.add(Risk.WIPES_DISK)
    risks |= _sql_risks(found, changing)
    if re.search(_PATTERNS["download_run"], command.replace("\\\n", " ")):
        risks.add(Risk.RUNS_DOWNLOAD)
    if {"sudo", "doas", "su", "pkexec"} & {*found.wrappers, *(base_name(words[0]) for words in found.commands)}:
        risks.add(Risk.RUNS_AS_ROOT)
    return tuple(risk for risk in Risk if risk in risks)


def path_risks(path: str) -> tuple[Risk, ...]:
    path = posixpath.normpath(path)
    return tuple(Risk(risk) for risk, pattern in _PATTERNS["paths"].items() if re.search(pattern, path))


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


def _sql_risks(found: Outline, changing: list[list[str]]) -> set[Risk]:
    if not any(re.fullmatch(_PATTERNS["database_client"], base_name(word)) for words in changing for word in words):
        return set()
    texts = [*found.input_texts, *found.sources, *(word for words in found.commands for word in words[1:])]
    return {Risk(risk) for risk, pattern in _PATTERNS["sql"].items() if any(re.search(pattern, text) for text in texts)}
