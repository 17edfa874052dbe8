"""VIGIL: a gate for tool calls, a ledger and signed webhooks."""

__all__ = ["sign", "verify"]

# This runs before `vigil hook` can turn a failure into a refusal, so it imports nothing yet.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from vigil.signing import sign, verify
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from vigil import signing

        return getattr(signing, name)
