"""A host's files over SFTP. Everything here blocks, and serves one thread at a time."""

import errno
import os
import posixpath
import secrets
import stat
from contextlib import suppress

import paramiko
from paramiko import sftp

from bot.hosts.files.disk import TEMPORARY, Access, FileInfo, file_info

_LARGEST_READ = 255 * 1024  # OpenSSH's limit; a server with a lower one answers short
_NEW_FILE = sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_EXCL


class Sftp:
    def __init__(self, channel: paramiko.Channel) -> None:
        self.channel, self._client = channel, paramiko.SFTPClient(channel)

    def real_path(self, path: str) -> str:
        return self._name(sftp.CMD_REALPATH, path)

    def describe(self, path: str) -> FileInfo:
        return self._info(path, self._client.lstat(os.fsencode(path)))

    def entries(self, path: str) -> list[FileInfo]:
        return [self._info(posixpath.join(path, name), found) for name, _, found in self._listing(path)]

    def read(self, path: str, offset: int, limit: int) -> bytes:
        with self._client.open(os.fsencode(path), "rb", bufsize=0) as file:
            file.MAX_REQUEST_SIZE = _LARGEST_READ
            file.seek(offset)
            return file.read(limit)

    def remove(self, found: FileInfo) -> None:
        if found.kind == "folder" and self._listing(found.path):  # SFTP has no word for this failure
            raise OSError(errno.ENOTEMPTY, "Directory not empty")
        (self._client.rmdir if found.kind == "folder" else self._client.remove)(os.fsencode(found.path))

    def write(self, path: str, data: bytes, like: Access | None) -> None:
        folder, name = posixpath.split(path)
        self._make_folders(folder)
        try:
            # Only the `ls -l` line tells how many names a file has.
            lines = [line.split() for each, line, _ in self._listing(folder) if each == name]
        except PermissionError:
            lines = [[]] if like else []
        linked = any(words[1:] and words[1].isdigit() and int(words[1]) > 1 for words in lines)
        if linked or not self._replace(path, data, like, exists=bool(lines)):
            with self._client.open(os.fsencode(path), "r+b") as file:
                self._take_after(file, like)
                self._fill(file, data)
                self._take_after(file, like)  # writing clears the setuid bit

    def _replace(self, path: str, data: bytes, like: Access | None, exists: bool) -> bool:
        """False if the file has to be written in place: a closed folder, another owner, a mount point."""
        new, filled = os.fsencode(posixpath.join(posixpath.dirname(path), TEMPORARY + secrets.token_hex(8))), False
        attributes = paramiko.SFTPAttributes()
        attributes.st_mode = 0o600 if like and like.mode >= 0 else 0o666
        try:
            reply = self._ask(sftp.CMD_OPEN, new, _NEW_FILE, attributes)
            with paramiko.SFTPFile(self._client, reply.get_binary(), "wb") as file:
                self._fill(file, data)
                filled = True
                self._take_after(file, like)
            (self._client.posix_rename if exists else self._client.rename)(new, os.fsencode(path))
        except OSError as error:
            with suppress(OSError):
                self._client.remove(new)
            if exists and (filled or isinstance(error, PermissionError)):
                return False
            raise
        return True

    def _fill(self, file: paramiko.SFTPFile, data: bytes) -> None:
        file.write(data)  # not pipelined: paramiko would drop the errors, a full disk among them
        file.flush()
        file.truncate(len(data))
        with suppress(OSError):  # an extension
            self._ask(sftp.CMD_EXTENDED, "fsync@openssh.com", file.handle)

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
                        found.append((name, line, paramiko.SFTPAttributes._from_msg(reply)))  # type: ignore[attr-defined]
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
