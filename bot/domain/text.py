"""Bytes as text: UTF-8, or the UTF-16 that a byte order mark announces. Nothing is guessed."""

import webencodings


class NotUtf8(ValueError):
    def __init__(self, line: int) -> None:
        super().__init__(f"line {line}: this is not UTF-8. Save the file as UTF-8")
        self.line = line


def decode_text(data: bytes, errors: str = "strict", declared: str = "utf-8") -> str:
    try:
        return webencodings.decode(data, webencodings.lookup(declared) or "utf-8", errors)[0]
    except UnicodeDecodeError as error:
        raise NotUtf8(error.object[: error.start].decode(error.encoding).count("\n") + 1) from None
