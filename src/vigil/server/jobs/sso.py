from vigil.orgs.people import orgs_behind_the_provider
from vigil.server.jobs import job
from vigil.server.services import Services
from vigil.server.sso import access


@job(every=1)
async def check_people(services: Services) -> bool:
    return services.checks is not None and await services.checks.start_due()


@job(every=1, for_each=orgs_behind_the_provider)
async def follow_provider(services: Services, org_id: int) -> bool:
    return await services.db.write_urgent(access.follow_provider, org_id)
