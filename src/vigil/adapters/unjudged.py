"""Refuses an agent whose tools would run behind the gate's back."""

from collections.abc import Collection

from vigil.errors import Invalid


def refuse_unjudged(names: Collection[str], remedy: str) -> None:
    if names:
        raise Invalid(
            f"{', '.join(names)} would run without being judged by VIGIL. "
            f"Remove it from the agent, or accept that with {remedy}"
        )
