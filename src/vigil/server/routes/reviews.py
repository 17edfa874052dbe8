from vigil.gate.records.actions import ActionView
from vigil.gate.reviews import outcomes
from vigil.gate.reviews.outcomes import NewReview
from vigil.server.routing import Context, route


@route("POST", "/actions/{action_id}/review", "review", urgent=True)
async def review_action(ctx: Context, action_id: int, body: NewReview) -> ActionView:
    """Releases, rejects or escalates a hold. A release can also give the grants on offer."""
    db = ctx.services.db
    write = db.write_urgent if body.outcome == "rejected" else db.write
    return await write(outcomes.review, ctx.key, action_id, body)
