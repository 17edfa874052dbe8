from vigil.gate.records.actions import ActionView
from vigil.gate.reviews import reviewing
from vigil.gate.reviews.reviewing import NewReview, Withdrawal
from vigil.server.routing import Context, route


@route("POST", "/actions/{action_id}/review", "review", "member", urgent=True)
async def review_action(ctx: Context, action_id: int, body: NewReview) -> ActionView:
    """Releases, rejects or escalates a hold. A release can also give the grants on offer.

    If the hold's `review` asks for more people, this records an approval and the hold stays open.
    """
    db = ctx.services.db
    write = db.write_urgent if body.outcome == "rejected" else db.write
    return await write(reviewing.review, ctx.key, action_id, body)


@route("POST", "/actions/{action_id}/withdraw", "review", "member", urgent=True)
async def withdraw_release(ctx: Context, action_id: int, body: Withdrawal) -> ActionView:
    """Turns a release that is not yet used into a rejection, and ends the grants given with it."""
    return await ctx.services.db.write_urgent(reviewing.withdraw, ctx.key, action_id, body.note)
