"""Words an action's `approval` for the terminal."""

from typing import Any


def still_needed(action: dict[str, Any]) -> str | None:
    """None unless the action is an open hold under a `review`."""
    approval = action["approval"]
    if not approval or action["review"] not in ("pending", "escalated"):
        return None
    return "; ".join(
        f"{one['text']} ({len(one['approved_by'] or ())} of {one['approvals']} so far)"
        for one in approval["requirements"]
    )


def list_entry(action: dict[str, Any]) -> str | None:
    if action["approval"] and action["approval"]["unreleasable"]:
        return "nobody could release it"
    return still_needed(action)


def approval_facts(action: dict[str, Any]) -> dict[str, object]:
    if not (approval := action["approval"]):
        return {}
    return {
        "needs": still_needed(action) or "; ".join(one["text"] for one in approval["requirements"]),
        "approved_by": [
            one["person"] + (" (no longer counts)" if one["counts"] is False else "")
            for one in approval["approvals"]
        ],
        "unreleasable": approval["unreleasable"],
        "cannot_release": approval["cannot_release"],
    }
