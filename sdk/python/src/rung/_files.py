"""A session's files."""

from __future__ import annotations

import builtins

from rung._api import Api
from rung._errors import NotFound
from rung._types import FileInfo, parse_file


class AsyncFiles:
    """A session's files. A relative path starts at its working directory."""

    def __init__(self, api: Api, base: str) -> None:
        self._api = api
        self._base = base

    async def read(self, path: str) -> bytes:
        """All of a file."""
        return await self._api.fetch("GET", f"{self._base}/files", params={"path": path})

    async def read_text(self, path: str) -> str:
        """All of a file that is UTF-8."""
        return (await self.read(path)).decode()

    async def write(self, path: str, content: str | bytes) -> None:
        """Creates or replaces a file, and makes the folders above it."""
        await self._api.fetch("PUT", f"{self._base}/files", params={"path": path}, content=content)

    async def stat(self, path: str) -> FileInfo:
        """What is at a path."""
        return parse_file(await self._api.call("GET", f"{self._base}/stat", path=path))

    async def exists(self, path: str) -> bool:
        """Whether anything is at a path."""
        try:
            await self.stat(path)
        except NotFound:
            # This raises if it is the session that is missing.
            await self._api.call("GET", self._base)
            return False
        return True

    async def list(self, path: str = ".") -> builtins.list[FileInfo]:
        """A folder's entries, by name."""
        answer = await self._api.call("GET", f"{self._base}/list", path=path)
        return [parse_file(entry) for entry in answer["entries"]]

    async def mkdir(self, path: str) -> None:
        """Makes a folder where nothing is, and the folders above it."""
        await self._api.call("POST", f"{self._base}/mkdir", {"path": path})

    async def move(self, source: str, target: str) -> None:
        """Moves a file or a folder."""
        await self._api.call("POST", f"{self._base}/move", {"from": source, "to": target})

    async def remove(self, path: str) -> None:
        """Removes a file, or a folder with all that is in it."""
        await self._api.call("DELETE", f"{self._base}/files", path=path)
