"""What is changed in schemathesis's requests just before they are sent."""

import json
import os

import requests
import schemathesis

GIVEN = json.loads(os.environ["FUZZING_GIVEN"])
SUCCEEDED = set()

_send = requests.Session.send


@schemathesis.hook
def before_call(context, case, kwargs):
    path, is_positive = case.path_parameters, case.meta and case.meta.generation.mode.is_positive
    if is_positive and case.operation.label not in SUCCEEDED:
        # No generator guesses these.
        path.update({name: real for name, real in GIVEN["real"].items() if name in path})
        if case.path.endswith("/replay"):
            case.body["since"] = "1h"
        if case.path.endswith("/withdraw"):
            path["action_id"] = GIVEN["released"]
        if case.path == "/policy/shadow":
            case.query = {"name": "trial"}
    if case.method.upper() in ("DELETE", "PATCH") or case.path.endswith(("/collapse", "/restore")):
        for name, kept in GIVEN["kept"].items():
            if str(path.get(name)).lstrip("0") in map(str, kept):
                path[name] = GIVEN["spare"][name]


@schemathesis.hook
def after_call(context, case, response):
    """A route that only ever refuses would leave its answer's schema untested."""
    if response.status_code < 300:
        SUCCEEDED.add(case.operation.label)
        with open("succeeded.txt", "a") as succeeded:
            print(case.operation.label, file=succeeded)


def _send_confined(session, request, **options):
    """Below the hooks, since the requests that checks make for themselves pass by those."""
    try:
        body = json.loads(request.body)
    except (TypeError, ValueError):
        body = None
    if isinstance(body, dict):
        if isinstance(url := body.get("url"), str) and url:
            # Always the test's own receiver. A URL that is too long stays so.
            body["url"] = f"{GIVEN['receiver']}/".ljust(len(url), "x")
        if type(wait := body.get("wait")) in (int, float) and 0 < wait <= 60:
            body["wait"] = 0.001
        request.prepare_body(json.dumps(body).encode(), None)
    return _send(session, request, **options)


requests.Session.send = _send_confined
