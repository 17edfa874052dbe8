"""Keeps a fault that strikes thousands of times a second from flooding the log."""

import asyncio
import logging
from collections.abc import Mapping

_QUIET_SECONDS = 5

_Line = tuple[int, str, tuple[tuple[str, object], ...]]


class RepeatLog:
    """Writes a line at once. Its repeats in the next few seconds become one line, with a count."""

    def __init__(self, logger_name: str) -> None:
        self._logger = logging.getLogger(logger_name)
        self._repeats: dict[_Line, int] = {}

    def write(self, level: int, message: str, fields: Mapping[str, object]) -> None:
        line = (level, message, tuple(fields.items()))
        if line in self._repeats:
            self._repeats[line] += 1
        else:
            self._write(line, 1)

    def _write(self, line: _Line, count: int) -> None:
        level, message, fields = line
        self._logger.log(level, message, extra={"fields": {**dict(fields), "count": count}})
        self._repeats[line] = 0
        asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._end_quiet, line)

    def _end_quiet(self, line: _Line) -> None:
        if count := self._repeats.pop(line):
            self._write(line, count)
