"""Finishes a judgement once its counters are known, quickly enough to run under an org's lock.

A policy gives an `assessment`, in which each rule that reads a counter is left as a `formula`.
A `window` holds a counter's value, and `combination` makes one verdict of several policies'.
Nothing here reads a call's arguments, runs CEL or does I/O.
"""
