from vigil.server.chores import chore
from vigil.server.services import Services
from vigil.webhooks import cancel, outages, replay
from vigil.webhooks.jobs import run_jobs

_LOOK_SECONDS = 0.5


@chore(every=_LOOK_SECONDS)
async def finish_cancellations(services: Services) -> None:
    db = services.db
    await run_jobs(
        "cancelling a backlog",
        _LOOK_SECONDS,
        lambda: db.read(cancel.unfinished_cancellations),
        lambda org_id, webhook_id: db.write(cancel.cancel_waiting, org_id, webhook_id),
    )


@chore(every=_LOOK_SECONDS)
async def continue_replays(services: Services) -> None:
    db = services.db
    await run_jobs(
        "a replay",
        _LOOK_SECONDS,
        lambda: db.read(replay.unfinished_replays),
        lambda org_id, webhook_id: db.write(replay.continue_replay, org_id, webhook_id),
    )


@chore(every=1)
async def report_outages(services: Services) -> None:
    db = services.db
    await run_jobs(
        "reporting an outage",
        1,
        lambda: db.read(outages.unreported_outages),
        lambda org_id, webhook_id: db.write(outages.report_outage, org_id, webhook_id),
    )
