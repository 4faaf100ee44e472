"""The kinds of value that settings have."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from bot.config.names import host_name, variable_name, variable_value


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or {}).get("folder", Path.cwd()) / path.expanduser()).resolve()  # type: ignore[no-any-return]


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def one_reading(value: Any) -> Any:
    if re.fullmatch(r"\+?[1-9]\d{0,2}\.\d\d0", text := str(value).strip()):
        raise ValueError(f"{text} can be read in two ways. Write {text.replace('.', '')} or {float(text):g}")
    return value


def _shaped(pattern: str, fault: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value := value.strip()):
            raise ValueError(fault.format(value))
        return value

    return AfterValidator(check)


_NO_HANDLES = "Handles can change; write to the bot to learn your id"
Word = BeforeValidator(_word)
FilePath = Annotated[Path, AfterValidator(_beside_config)]
Listen = Annotated[str, _shaped(r".+:\d{1,5}", "{!r} is not an address and port such as 127.0.0.1:3000")]
Url = Annotated[str, _shaped(r"https?://\S+", "it must be a URL that starts with http:// or https://")]
Token = Annotated[str, AfterValidator(str.strip), Field(repr=False)]
TelegramId = Annotated[str, _shaped(r"\*|\d+", "{!r} is not a numeric user id. " + _NO_HANDLES)]
SlackId = Annotated[str, _shaped(r"\*|[UW][A-Z0-9]+", "{!r} is not a member id like U0123. " + _NO_HANDLES)]
TelegramIds = Annotated[tuple[TelegramId, ...], BeforeValidator(_as_list)]
SlackIds = Annotated[tuple[SlackId, ...], BeforeValidator(_as_list)]
Words = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
HostName = Annotated[str, AfterValidator(host_name)]
Variables = dict[Annotated[str, AfterValidator(variable_name)], Annotated[str, AfterValidator(variable_value)]]
Permission = Annotated[Literal["always", "ask", "never"], Word]
Positive = Annotated[int, Field(gt=0), BeforeValidator(one_reading)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)
