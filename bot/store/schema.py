"""Column types, and the metadata on which each module of this package declares its tables."""

import importlib
import json
import pkgutil
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import BigInteger, Connection, Dialect, Integer, MetaData, Text, TypeDecorator

T = TypeVar("T")
Tx = Connection

metadata = MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s", "pk": "pk_%(table_name)s"})

# SQLite numbers rows by itself only in a column declared as INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")


class Words(TypeDecorator[str]):
    """Text from outside, less the two things that a database refuses: NUL and half a surrogate pair."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


class Json(TypeDecorator[Any]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return json.dumps(value, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return json.loads(value) if value else None


def dump(value: Any) -> Any:
    """A dataclass as JSON values."""
    return _adapter(type(value)).dump_python(value, exclude_defaults=True)


def load(kind: type[T], data: Any) -> T:
    return _adapter(kind).validate_python(data)  # type: ignore[no-any-return]


def all_tables() -> MetaData:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.ispkg:
            importlib.import_module(f"bot.store.{module.name}")
    return metadata


_adapter: Any = cache(TypeAdapter)
