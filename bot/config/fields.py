"""The kinds of value that settings have."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from bot.config.names import host_name, variable_name, variable_value


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or {}).get("folder", Path.cwd()) / path.expanduser()).absolute()  # type: ignore[no-any-return]


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def one_reading(value: Any) -> Any:
    if re.fullmatch(r"\+?[1-9]\d{0,2}\.\d\d0", text := str(value).strip()):
        raise ValueError(f"{text} can be read in two ways. Write {text.replace('.', '')} or {float(text):g}")
    return value


def shaped(pattern: str, fault: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value := value.strip()):
            raise ValueError(fault.format(value))
        return value

    return AfterValidator(check)


NO_HANDLES = "Handles can change; write to the bot to learn your id"
Word = BeforeValidator(_word)
OneOrMore = BeforeValidator(_as_list)
PathOnAnyHost = Annotated[Path, AfterValidator(_beside_config)]  # this machine's links say nothing about another's
FilePath = Annotated[PathOnAnyHost, AfterValidator(lambda path: path.resolve())]
Listen = Annotated[str, shaped(r".+:\d{1,5}", "{!r} is not an address and port such as 127.0.0.1:3000")]
Url = Annotated[str, shaped(r"https?://\S+", "it must be a URL that starts with http:// or https://")]
Token = Annotated[str, AfterValidator(str.strip), Field(repr=False)]
Words = Annotated[tuple[str, ...], OneOrMore]
HostName = Annotated[str, AfterValidator(host_name)]
Variables = dict[Annotated[str, AfterValidator(variable_name)], Annotated[str, AfterValidator(variable_value)]]
Permission = Annotated[Literal["always", "ask", "never"], Word]
Positive = Annotated[int, Field(gt=0), BeforeValidator(one_reading)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    def tokens(self) -> set[str]:
        """The values of its `Token` settings, and of those in the sections under it."""
        own = {value for name, value in self if isinstance(value, str) and not type(self).model_fields[name].repr}
        return own.union(*(part.tokens() for _, part in self if isinstance(part, Section)))
