"""The language of rules. A rule's text goes through `syntax` (a tree), `translate` (checked and
rewritten CEL) and `library` (which evaluates it), and calls back into `runtime` for its data.

This front end exists because the library has no syntax tree and no cost limit, and gives some wrong
answers. With a tree, a misspelt name is refused on load. With callbacks, a costly rule can be
stopped, and `values`, `conversions` and `lookalikes` fail a rule rather than let it guess.

The library never sees a counter: `exact` makes a formula of the part of a rule that reads one.

To add a function to the language, change `functions.py` alone.
Of the rest of VIGIL, this package may import only `model`, `settling` and `tool_names`.
"""
