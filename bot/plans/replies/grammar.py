"""What a sentence means, given the role of each of its words.

The letters are those of `roles.toml`, with "," between clauses, "#" for a number and "@" for a plan's name.
"""

import re
from enum import StrEnum


class Intent(StrEnum):
    RUN = "run"
    SAVE = "save"
    YES = "yes"
    NO = "no"
    REJECT = "reject"
    LATER = "later"
    MAYBE_RUN = "maybe_run"
    UNCLEAR = "unclear"
    OTHER = "other"


TIME = re.compile(r"[DTt#]*(?:T|t#|#t)[DTt#]*")

_THING = "(?:O|E?P@?|E?@P?|OP@?)"
_ASSENT = f"(?:[YA]|{_THING}A|A{_THING}|E?PY)"
_ORDER = f"(?:G|R{_THING}?N*C?|I(?:{_THING}|N))"
_FREE_ORDER = f"(?:{_ORDER}|{_THING}N*[RI]C?|N[RI]|IN*{_THING}|RN+{_THING}C?)"
_GO_AHEAD = {
    free: re.compile(f"{_ASSENT}*N*(?:(?:{order}N*)+)?") for free, order in ((False, _ORDER), (True, _FREE_ORDER))
}
_APPROVAL = "[YAOEP@,]*[YA][OEP@]*"
_NOT_NOW = "[XZRGIVCOEP@NDWLHSTt#B,]+"
_DEFERRED = re.compile(f"(?P<approval>{_APPROVAL})(?P<rest>{_NOT_NOW})")
_DEFERRED_FIRST = re.compile(f"(?P<rest>{_NOT_NOW}[,B])(?P<approval>{_THING}?A{_THING}?)")
_SAVED_FIRST = re.compile(f"(?P<approval>[OEP@]*S[OEP@LW]*)(?P<rest>[,B]{_NOT_NOW})")


def meaning(roles: str, free_order: bool) -> Intent:
    roles = _with_infinitives_settled(re.sub(",+", ",", roles).strip(","))
    if "Q" in roles:
        return Intent.OTHER
    if _is_go_ahead(roles, free_order):
        return Intent.RUN
    if re.fullmatch(f"{_ASSENT}(?:,?{_ASSENT})*", roles):
        return Intent.YES
    if re.fullmatch("[XZ](?:,?[XZ])*|(?:[XZ],?)?(?:X[NDW]|[NDW]+X)", roles):
        return Intent.NO
    if "K" in roles and re.fullmatch("(?:Y?Z|X,|[KOEP@W,])+", roles):
        return Intent.REJECT
    if len(TIME.findall(roles)) == 1 and _is_go_ahead(TIME.sub("N", roles).replace("B", ","), free_order):
        return Intent.LATER
    if _is_saved(roles, free_order):
        return Intent.SAVE
    if re.search("[XZ#]", roles):
        return Intent.OTHER
    if re.fullmatch("[YA,]+N", roles) or _is_go_ahead(roles.replace("D", "N"), free_order):
        return Intent.MAYBE_RUN
    return Intent.UNCLEAR


def _with_infinitives_settled(roles: str) -> str:
    permitted = re.sub("M([OEP@N]*)J", r"\1R", roles)
    return re.sub("(?<![OEP@N])J", "R", permitted).replace("J", "V")


def _is_go_ahead(roles: str, free_order: bool) -> bool:
    return bool(re.search("[RGI]", roles)) and all(map(_GO_AHEAD[free_order].fullmatch, roles.split(",")))


def _is_saved(roles: str, free_order: bool) -> bool:
    if re.search("[XZ][OEP@]*[SHL]|[SHL][OEP@]*X(?![RGIVNDW])", roles) or "#" in TIME.sub("", roles):
        return False  # "don't save it", "not later"
    if "S" in roles and re.fullmatch("[SOEP@LW,]+", roles):
        return True
    found = _DEFERRED.fullmatch(roles) or _DEFERRED_FIRST.fullmatch(roles) or _SAVED_FIRST.fullmatch(roles)
    if not found:
        return False
    approval, rest = found["approval"], found["rest"]
    if not re.search("[APBS]", approval + rest.replace("P", "")):
        return False  # "ok, don't run it" agrees to nothing
    joined = found.re is _DEFERRED and rest[0] not in ",B"
    if joined and not re.search("[RGIVS]" if free_order else "[RGIVS]|X[ND]|^W?$", rest):
        return False  # "I approve later", "ich genehmige heute nicht"
    return all(map(_puts_off, filter(None, re.split("[,B]", rest)))) and bool(rest.strip(",B"))


def _puts_off(clause: str) -> bool:
    if re.search("[XZ]", clause):
        return bool(re.search("[RGIVNDW]", clause))
    return bool(re.search("[LHS]", clause) or TIME.search(clause))
