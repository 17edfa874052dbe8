"""Recorded runs of AgentDojo, by Debenedetti, Zhang, Balunovic, Beurer-Kellner, Fischer, Tramèr."""

from tests.support.outside import outside_file


def runs(parse):
    return [parse(line) for line in outside_file("AGENTDOJO_RUNS").read_bytes().splitlines()]
