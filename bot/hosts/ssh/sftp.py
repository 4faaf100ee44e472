"""A host's files over SFTP. Everything here blocks, and serves one thread at a time."""

import errno
import hashlib
import os
import posixpath
import stat
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import cast

import paramiko
from paramiko import sftp
from paramiko.sftp import int64

from bot.domain.problem import Problem
from bot.hosts.files.disk import CHUNK, DAMAGED, Access, Content, FileInfo, draft_name, file_info

_LARGEST_READ = 255 * 1024  # OpenSSH's limit; a server with a lower one answers short
_PIECE = 32_768  # what every server must take
_FIRST_NUMBER = 1 << 31  # of our own requests; paramiko counts from 1
_NEW_FILE = sftp.SFTP_FLAG_READ | sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_EXCL

Request = tuple[int, *tuple[bytes | int, ...]]
Reply = tuple[int, paramiko.Message]


class Sftp:
    def __init__(self, channel: paramiko.Channel) -> None:
        self.channel, self._client = channel, paramiko.SFTPClient(channel)

    def real_path(self, path: str) -> str:
        return self._name(sftp.CMD_REALPATH, path)

    def glance(self, path: str) -> FileInfo | None:
        name, folder = os.fsencode(path), posixpath.dirname(path)
        real, *found = self._ask_all(
            [(sftp.CMD_REALPATH, name), (sftp.CMD_LSTAT, name), (sftp.CMD_LSTAT, os.fsencode(folder))]
        )
        with suppress(OSError):
            if self._checked(real).get_int() == 1 and real[1].get_binary() == name:
                try:
                    info = self._info(path, _attributes(self._checked(found[0])))
                    return info if info.kind != "link" else None
                except FileNotFoundError:
                    info = self._info(folder, _attributes(self._checked(found[1])))
                    return info if info.kind == "folder" else None
        return None

    def describe(self, path: str) -> FileInfo:
        return self._info(path, self._client.lstat(os.fsencode(path)))

    def entries(self, path: str) -> list[FileInfo]:
        return [self._info(posixpath.join(path, name), found) for name, _, found in self._listing(path)]

    def read(self, path: str, offset: int, limit: int) -> bytes:
        name = os.fsencode(path)
        opened, found = self._ask_all([(sftp.CMD_OPEN, name, sftp.SFTP_FLAG_READ, 0), (sftp.CMD_STAT, name)])
        handle = self._checked(opened).get_binary()
        try:
            return self._read(handle, offset, offset + limit, _attributes(self._checked(found)).st_size or 0)
        finally:
            self.channel.sendall(_packet(_FIRST_NUMBER - 1, (sftp.CMD_CLOSE, handle)))  # its answer is passed over

    def remove(self, found: FileInfo, keep: str = "") -> None:
        if keep:
            self._client.posix_rename(os.fsencode(found.path), os.fsencode(keep))
        elif found.kind == "folder" and self._listing(found.path):  # SFTP has no word for this failure
            raise OSError(errno.ENOTEMPTY, "Directory not empty")
        else:
            (self._client.rmdir if found.kind == "folder" else self._client.remove)(os.fsencode(found.path))

    def write(self, path: str, data: bytes, like: Access | None) -> None:
        names = self._prepare(path, like)
        if names > 1 or not self._replace(path, lambda file: self._fill(file, [data], path), like, bool(names)):
            self._overwrite(path, data, like)

    def upload(
        self,
        path: str,
        content: Content,
        chunks: Iterable[bytes],
        like: Access | None,
        keep: str,
        stop: threading.Event,
    ) -> None:
        """It is read back, since nothing can run there. Only what fits in memory is ever written in place."""
        small = [b"".join(chunks)] if content.size <= CHUNK else None

        def fill(file: paramiko.SFTPFile) -> None:
            self._fill(file, small or chunks, path)
            self._verify(file, content, stop)
            self._keep(path, keep)

        if keep:
            with suppress(FileNotFoundError):
                self._client.remove(os.fsencode(keep))
        names = self._prepare(path, like, clear=True)
        if names <= 1 and content.kept:
            with self._client.open(os.fsencode(content.kept), "rb") as file:
                self._verify(file, content, stop)
                self._take_after(file, like)
            self._keep(path, keep)
            self._client.posix_rename(os.fsencode(content.kept), os.fsencode(path))
        elif names > 1 or not self._replace(path, fill, like, bool(names)):
            if not small or keep:
                raise Problem("files.not_in_place", path=path)
            if hashlib.sha256(small[0]).hexdigest() != content.digest:
                raise OSError(DAMAGED, "Another checksum")
            self._overwrite(path, small[0], like)
            with self._client.open(os.fsencode(path), "rb") as file:
                self._verify(file, content, stop)

    def _prepare(self, path: str, like: Access | None, *, clear: bool = False) -> int:
        """Make the folder, and with `clear` remove earlier drafts. Returns how many names the file has."""
        folder, name = posixpath.split(path)
        self._make_folders(folder)
        try:
            lines = {each: line.split() for each, line, _ in self._listing(folder)}
        except PermissionError:
            return int(bool(like))
        drafts = draft_name(path).rpartition("-")[0]
        for each in lines:
            if clear and each.startswith(drafts):
                with suppress(OSError):
                    self._client.remove(os.fsencode(posixpath.join(folder, each)))
        if name not in lines:
            return 0
        words = lines[name]  # only the `ls -l` line tells
        return max(int(words[1]), 1) if words[1:] and words[1].isdigit() else 1

    def _replace(self, path: str, fill: Callable[[paramiko.SFTPFile], None], like: Access | None, exists: bool) -> bool:
        """False if the file has to be written in place: a closed folder, another owner, a mount point."""
        new, filled = os.fsencode(posixpath.join(posixpath.dirname(path), draft_name(path))), False
        attributes = paramiko.SFTPAttributes()
        attributes.st_mode = 0o600 if like and like.mode >= 0 else 0o666
        try:
            reply = self._ask(sftp.CMD_OPEN, new, _NEW_FILE, attributes)
            with paramiko.SFTPFile(self._client, reply.get_binary(), "wb") as file:
                fill(file)
                filled = True
                self._take_after(file, like)
            (self._client.posix_rename if exists else self._client.rename)(new, os.fsencode(path))
        except (OSError, Problem) as error:
            with suppress(OSError):
                self._client.remove(new)
            if exists and (filled or isinstance(error, PermissionError)):
                return False
            raise
        return True

    def _overwrite(self, path: str, data: bytes, like: Access | None) -> None:
        with self._client.open(os.fsencode(path), "r+b") as file:
            self._take_after(file, like)
            self._fill(file, [data], path)
            self._take_after(file, like)  # writing clears the setuid bit

    def _keep(self, path: str, keep: str) -> None:
        if keep:
            self._ask(sftp.CMD_EXTENDED, "hardlink@openssh.com", os.fsencode(path), os.fsencode(keep))

    def _read(self, handle: bytes, at: int, end: int, size: int) -> bytes:
        """`size` is a hint: a file in /proc has none, and any may grow."""
        parts, step = [], _LARGEST_READ
        while at < end:
            starts = [*range(at, min(end, size, at + CHUNK), step)]
            if size <= at + CHUNK and size < end:
                starts.append(max(size, at))
            replies = self._ask_all([(sftp.CMD_READ, handle, int64(each), min(step, end - each)) for each in starts])
            for start, reply in zip(starts, replies, strict=True):
                if start != at:
                    step = _PIECE
                    break
                try:
                    parts.append(self._checked(reply).get_binary())
                except EOFError:
                    parts.append(b"")
                if not parts[-1]:
                    return b"".join(parts)
                at += len(parts[-1])
        return b"".join(parts)

    def _verify(self, file: paramiko.SFTPFile, content: Content, stop: threading.Event) -> None:
        found, at = hashlib.sha256(), 0
        while not stop.is_set() and (chunk := self._read(_handle(file), at, at + CHUNK, content.size)):
            found.update(chunk)
            at += len(chunk)
        if stop.is_set() or found.hexdigest() != content.digest:
            raise OSError(DAMAGED, "Another checksum")

    def _fill(self, file: paramiko.SFTPFile, chunks: Iterable[bytes], path: str) -> None:
        size = 0
        for chunk in chunks:
            pieces = [(int64(size + at), chunk[at : at + _PIECE]) for at in range(0, len(chunk), _PIECE)]
            try:
                for reply in self._ask_all([(sftp.CMD_WRITE, _handle(file), *piece) for piece in pieces]):
                    self._checked(reply)
            except OSError:
                self._require_room(posixpath.dirname(path))
                raise
            size += len(chunk)
        file.truncate(size)
        with suppress(OSError):  # an extension
            self._ask(sftp.CMD_EXTENDED, "fsync@openssh.com", file.handle)

    def _require_room(self, folder: str) -> None:
        """SFTP has no word for a full disk."""
        free = CHUNK
        with suppress(OSError):
            reply = self._ask(sftp.CMD_EXTENDED, "statvfs@openssh.com", os.fsencode(folder))
            _, block, _, _, blocks = (reply.get_int64() for _ in range(5))
            free = block * blocks
        if free < CHUNK:
            raise OSError(errno.ENOSPC, "No space left on device")

    def _take_after(self, file: paramiko.SFTPFile, like: Access | None) -> None:
        if not like:
            return
        found = file.stat()
        owner = (found.st_uid or 0) if like.uid < 0 else like.uid, (found.st_gid or 0) if like.gid < 0 else like.gid
        if moved := (found.st_uid, found.st_gid) != owner:
            file.chown(*owner)
        if like.mode >= 0 and (moved or stat.S_IMODE(found.st_mode or 0) != like.mode):
            file.chmod(like.mode)

    def _make_folders(self, path: str) -> None:
        try:
            if self.describe(path).kind != "folder":
                raise NotADirectoryError
        except FileNotFoundError:
            self._make_folders(posixpath.dirname(path))
            self._client.mkdir(os.fsencode(path))

    def _listing(self, path: str) -> list[tuple[str, bytes, paramiko.SFTPAttributes]]:
        """paramiko's own fails on the first name that is not UTF-8."""
        handle, found = self._ask(sftp.CMD_OPENDIR, os.fsencode(path)).get_binary(), []
        try:
            with suppress(EOFError):
                while reply := self._ask(sftp.CMD_READDIR, handle):
                    for _ in range(reply.get_int()):
                        name, line = os.fsdecode(reply.get_binary()), reply.get_binary()
                        found.append((name, line, _attributes(reply)))
        finally:
            self._ask(sftp.CMD_CLOSE, handle)
        return [entry for entry in found if entry[0] not in ("", ".", "..") and "/" not in entry[0]]

    def _info(self, path: str, found: paramiko.SFTPAttributes) -> FileInfo:
        mode, target = found.st_mode or 0, ""
        if stat.S_ISLNK(mode):
            with suppress(PermissionError, FileNotFoundError):
                target = self._name(sftp.CMD_READLINK, path)
        size, modified = found.st_size or 0, found.st_mtime or 0
        return file_info(path, mode, size, found.st_uid or 0, found.st_gid or 0, modified, target)

    def _name(self, request: int, path: str) -> str:
        reply = self._ask(request, os.fsencode(path))
        reply.get_int()
        return os.fsdecode(reply.get_binary())

    def _ask(self, request: int, *arguments: object) -> paramiko.Message:
        return self._client._request(request, *arguments)[1]  # type: ignore[attr-defined, no-any-return]

    def _ask_all(self, requests: Sequence[Request]) -> list[Reply]:
        """In one round trip. paramiko's own pipelining drops errors, a full disk among them."""
        unsent = b"".join(_packet(_FIRST_NUMBER + index, request) for index, request in enumerate(requests))
        for at in range(0, len(unsent), _PIECE * 4):  # `sendall` copies what is left after each packet
            self.channel.sendall(unsent[at : at + _PIECE * 4])
        replies: dict[int, Reply] = {}
        while len(replies) < len(requests):
            kind, data = self._client._read_packet()  # type: ignore[attr-defined]
            if (index := (reply := paramiko.Message(data)).get_int() - _FIRST_NUMBER) >= 0:
                replies[index] = kind, reply
        return [replies[index] for index in range(len(requests))]

    def _checked(self, reply: Reply) -> paramiko.Message:
        if reply[0] == sftp.CMD_STATUS:
            self._client._convert_status(reply[1])  # type: ignore[attr-defined]
        return reply[1]


def _packet(number: int, request: Request) -> bytes:
    body = bytes([request[0]]) + number.to_bytes(4)
    for each in request[1:]:
        if isinstance(each, bytes):
            body += len(each).to_bytes(4) + each
        else:
            body += each.to_bytes(8 if isinstance(each, int64) else 4)
    return len(body).to_bytes(4) + body


def _handle(file: paramiko.SFTPFile) -> bytes:
    return cast(bytes, file.handle)


def _attributes(reply: paramiko.Message) -> paramiko.SFTPAttributes:
    return paramiko.SFTPAttributes._from_msg(reply)  # type: ignore[attr-defined, no-any-return]
