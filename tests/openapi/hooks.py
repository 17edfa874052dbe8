"""What is changed in schemathesis's requests just before they are sent."""

import json
import os

import requests
import schemathesis

GIVEN = json.loads(os.environ["FUZZING_GIVEN"])

_send = requests.Session.send


@schemathesis.hook
def before_call(context, case, kwargs):
    path = case.path_parameters
    if str(path.get("key_id")).lstrip("0") in GIVEN["own_keys"]:
        path["key_id"] = GIVEN["spare_key"]  # or all that follows would be a 401
    for name, real in GIVEN["real_ids"].items():
        if _is_positive(case) and len(str(path.get(name, ""))) % 2:
            path[name] = real  # no generator guesses these


def _is_positive(case):
    return case.meta is not None and case.meta.generation.mode.is_positive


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
