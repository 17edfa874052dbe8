"""Recorded runs of AgentDojo, by Debenedetti, Zhang, Balunovic, Beurer-Kellner, Fischer, Tramèr."""

import os
from pathlib import Path

import pytest


def outside_file(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


def runs(parse):
    return [parse(line) for line in outside_file("AGENTDOJO_RUNS").read_bytes().splitlines()]
