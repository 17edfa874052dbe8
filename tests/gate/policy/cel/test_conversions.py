"""A conversion gives the value that CEL defines, or its rule fails."""

import pytest

pytestmark = pytest.mark.one_engine

NOT_A_VALUE = [
    ("duration(args.x)", ["1m 99h", "1s99d", "nanh", "infs", "1h-5m", "1e3s", "", "1", "1ns"]),
    ("duration(args.x)", ["3000000h", "-3000000h", "1s\n", "\u0661s", 5]),
    ("duration(args.x) + duration(args.x)", ["2000000h"]),
    ("duration(args.x).getMilliseconds()", ["1.5s"]),
    ("timestamp(args.x)", ["2031-05-06T23:59:60Z", "2031-05-06T07:00:00.0000001Z", "2031-05-06"]),
    ('timestamp(args.x) - timestamp("1000-01-01T00:00:00Z")', ["9000-01-01T00:00:00Z"]),
    ("double(args.x)", ["nan", "-inf", "1e999", "1e-999", "100.00000000000000001", "1_0", True]),
    ("-args.x", [False, -(2**63)]),
    ('{"a": 1, args.x: 2}', ["a"]),
    ('string(bytes(args.x) + b"\\xfe")', ["a"]),
]
VALUES = [
    ("timestamp(args.x).getHours()", "2031-05-06T09:30:00+11:00", "22"),
    ("timestamp(args.x).getDate()", "2031-05-06T09:30:00+11:00", "5"),
    ("timestamp(args.x).getMinutes()", "2031-05-06T09:00:00+05:45", "15"),
    ("timestamp(args.x).getFullYear()", "2031-12-31T23:00:00-02:00", "2032"),
    ("timestamp(args.x).getMilliseconds()", "2031-05-06T09:30:00.250000000Z", "250"),
    ("string(timestamp(args.x))", "2031-05-06T09:30:00+01:00", '"2031-05-06T08:30:00Z"'),
    ("string(timestamp(args.x))", "2031-05-06t09:30:10.50z", '"2031-05-06T09:30:10.5Z"'),
    ("string(duration(args.x))", "1h30m", '"5400s"'),
    ("string(duration(args.x))", "-1.5ms", '"-0.0015s"'),
    ("duration(args.x).getSeconds()", "-2m", "-120"),
    ("duration(args.x) + duration('0')", ".5h", 'duration("30m")'),
    ("double(args.x)", "-1.25e2", "-125.0"),
    ("double(args.x)", 7, "7.0"),
    ("-args.x", 2.5, "-2.5"),
    ('{"a": 1, args.x: 2}.b', "b", "2"),
    ("string(bytes(args.x))", "é", '"é"'),
]


@pytest.mark.parametrize(("expression", "inputs"), NOT_A_VALUE)
def test_what_has_no_right_value_fails_the_rule(decide, expression, inputs):
    submit = decide("pass", (f"type({expression}) != null_type", "alert"))
    for value in inputs:
        assert "rule r0 failed" in submit("t", x=value)["reason"], value


@pytest.mark.parametrize(("expression", "value", "expected"), VALUES)
def test_a_conversion_gives_the_right_value(decide, expression, value, expected):
    submit = decide("deny", (f"{expression} == {expected}", "pass"))
    assert submit("t", x=value)["gate_status"] == "pass"
