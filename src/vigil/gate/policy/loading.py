"""Compiles a policy from its bytes, in short steps so that the event loop can run in between."""

from collections.abc import Generator
from contextlib import suppress
from typing import Any

from vigil import jsontext
from vigil.errors import Invalid, Refusal
from vigil.gate.policy.document import check_document
from vigil.gate.policy.model import MAX_BYTES, Mistake
from vigil.gate.policy.rules import Policy


class Loader:
    def __init__(self, source: bytes) -> None:
        from vigil.gate.policy.yaml_reader import Reader

        if len(source) > MAX_BYTES:
            raise Invalid("a policy can be at most 1 MiB")
        try:
            self._text = source.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = source[: error.start].count(b"\n") + 1
            raise Invalid(f"line {line}: not UTF-8; save the policy as UTF-8 text") from None
        self._reader = Reader(self._text)
        self._data: Any = None

    def steps(self) -> Generator[None, None, Policy]:
        from vigil.gate.policy.yaml_reader import refuse_json_comments

        # JSON is not quite YAML, which refuses surrogate pairs and folds U+2028.
        with suppress(Refusal):
            self._data = jsontext.parse(self._text.encode())
        if self._data is None:
            refuse_json_comments(self._text)
            self._data = yield from self._reader.read()
        else:
            with suppress(Invalid):
                yield from self._reader.read()  # Only the line numbers are needed.
        try:
            policy = Policy((yield from check_document(self._data)))
            if len(policy.document) > MAX_BYTES:  # The stored form could not be loaded again.
                raise Mistake("a policy can be at most 1 MiB when written as JSON")
            yield from policy.compile()
        except Mistake as mistake:
            raise self.refusal(mistake) from None
        return policy

    def refusal(self, mistake: Mistake) -> Invalid:
        """The mistake, with its line and the rule or example that it is in."""
        subject = ""
        match mistake.place:
            case ("rules", int(at), *_):
                entry = self._data["rules"][at]
                name = entry.get("id") if isinstance(entry, dict) else None
                subject = f"rule {str(name)[:64]!r}: " if name else f"rule number {at + 1}: "
            case ("counters", str(name), *_):
                subject = f"counter {name[:64]!r}: "
            case ("examples", int(at), "calls", int(call), *_):
                subject = f"example {at + 1}, call {call + 1}: "
            case ("examples", int(at), *_):
                subject = f"example {at + 1}: "
        return Invalid(f"line {self._reader.line_of(mistake.place)}: {subject}{mistake}")
