"""Judges recorded calls by shadow policies, after the fact, and reports what they would change.

The gate hands nothing over. Each version of a shadow policy has a cursor (`cursors`) in the org's
ledger, and the entries after it are its queue (`backlog`), which takes no memory and outlives a
kill. The `runner` has a process of low priority (`judge`) take one short turn at a time. That
process only reads. The server saves what a turn found, in one small commit that moves the cursor,
so each call is judged or skipped exactly once, in the ledger's order, whichever node does it.
"""
