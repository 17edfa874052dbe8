from tests.server.console.visitor import secret_in
from tests.server.sso.signing_in import map_group
from tests.support.api import Api


def test_a_laptops_key_works_while_its_maker_is_at_least_a_member(sso, vigil):
    admin = sso.sign_in("ana", "admins")
    laptop = Api(vigil.url, secret_in(admin.submit("/console/keys/laptop", name="laptop")))
    other = sso.key_made_by(admin, "other", "agent", agent_id="other")

    for scope, statuses in {"member": [200, 401], "read": [401, 401], "admin": [200, 200]}.items():
        map_group(vigil, "admins", scope)
        assert [key.request("GET", "/actions").status for key in (laptop, other)] == statuses
