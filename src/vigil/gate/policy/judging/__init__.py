"""The steps that `rules` takes: the `compiler` prepares the rules and counters once, `counting` and
`judgement` run them on a call, and `findings` turns what they found into an assessment's clauses.
"""
