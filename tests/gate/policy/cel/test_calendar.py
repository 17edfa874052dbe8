import json
import os
import subprocess
import sys

import pytest

from vigil.errors import Invalid
from vigil.gate.policy import Call
from vigil.gate.policy.cel.conversions import instant

# 2028 is a leap year, and its last day is a Sunday.
EVE = "2028-12-31T23:45:10.250Z"
PARTS = [
    (EVE, "getFullYear()", 2028),
    (EVE, "getFullYear('+00:15')", 2029),
    (EVE, "getMonth('UTC')", 11),
    (EVE, "getMonth('Asia/Tokyo')", 0),
    (EVE, "getDate('Australia/Sydney')", 1),
    (EVE, "getDayOfMonth('US/Central')", 30),
    (EVE, "getDayOfYear('-00:00')", 365),
    (EVE, "getDayOfWeek('America/Argentina/Buenos_Aires')", 0),
    (EVE, "getDayOfWeek('CET')", 1),
    (EVE, "getHours('02:00')", 1),
    (EVE, "getHours('-00:50')", 22),
    (EVE, "getMinutes('-02:30')", 15),
    (EVE, "getMinutes('Asia/Kathmandu')", 30),
    (EVE, "getSeconds('Etc/GMT+5')", 10),
    (EVE, "getMilliseconds('Europe/Paris')", 250),
    ("2026-03-08T06:59:59Z", "getHours('America/New_York')", 1),
    ("2026-03-08T07:00:00Z", "getHours('America/New_York')", 3),
    ("2026-11-01T05:30:00Z", "getHours('America/New_York')", 1),
    ("2026-11-01T06:30:00Z", "getHours('America/New_York')", 1),
]


def policy(when, **fields):
    return json.dumps({"rules": [{"id": "a", "when": when, "then": "pass"}], **fields}).encode()


@pytest.mark.parametrize(("time", "getter", "value"), PARTS)
async def test_a_part_of_now_is_as_cel_defines_it(evaluator, time, getter, value):
    loaded = await evaluator.load(policy(f"now.{getter} == {value}"))
    verdict = await evaluator.judge(loaded, Call("a", "t", {}, {}, instant(time)), 1.0)
    assert verdict.status == "pass"


@pytest.mark.parametrize("zone", ["Paris", "Europe", "localtime", "../UTC", "+24:00", "+1", "", 2])
async def test_an_unknown_zone_is_refused_on_load_or_fails_the_rule(evaluator, zone):
    with pytest.raises(Invalid, match="unknown time zone"):
        await evaluator.load(policy(f"now.getHours({json.dumps(zone)}) >= 0"))
    loaded = await evaluator.load(policy("now.getHours(args.zone) >= 0"))
    verdict = await evaluator.judge(loaded, Call("a", "t", {"zone": zone}, {}, 0), 1.0)
    assert "rule a failed" in verdict.reason


@pytest.mark.parametrize(
    "when",
    [
        'tool == "sh" && now.getHours() < 12',
        'command.program == "ls" && now.getHours() < 12',
        'now - timestamp("1970-01-01T00:00:00Z") < duration("12h")',
    ],
)
async def test_no_answer_that_depends_on_now_is_remembered(evaluator, when):
    loaded = await evaluator.load(policy(when, shell={"sh": "text"}))
    for hour, status in [(13, "hold"), (11, "pass"), (13, "hold")]:
        call = Call("a", "sh", {"text": "ls"}, {}, hour * 3_600_000)
        assert (await evaluator.judge(loaded, call, 1.0)).status == status


def test_named_zones_need_no_data_from_the_system():
    example = {"tool": "t", "now": "2026-07-01T12:00:00Z", "expect": "pass"}
    source = policy("now.getHours('Europe/Paris') == 14", examples=[example])
    command = [sys.executable, "-m", "vigil", "policy", "check", "-"]
    subprocess.run(command, input=source, env=os.environ | {"PYTHONTZPATH": ""}, check=True)
