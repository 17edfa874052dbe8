"""What the Python receivers do with a verified envelope. Put your own work in `handle`."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any


def handle(envelope: dict[str, Any]) -> None:
    with Path("events.jsonl").open("a") as events:
        print(json.dumps(envelope), file=events)


def handle_once(envelope: dict[str, Any]) -> None:
    """Drop a repeat, by the id in the signed body: the X-VIGIL-Delivery header is not signed.

    The id is committed only after `handle` returns. If that raises, the id is rolled back and
    VIGIL's retry is handled. A repeat that arrives meanwhile waits for the outcome.
    """
    with closing(sqlite3.connect("handled.db", timeout=10)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS handled (id TEXT PRIMARY KEY)")
        if db.execute("INSERT OR IGNORE INTO handled VALUES (?)", [envelope["id"]]).rowcount:
            handle(envelope)
