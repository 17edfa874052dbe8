"""Run with: VIGIL_WEBHOOK_SECRET=whsec_... python flask_receiver.py"""

import json
import os

from flask import Flask, request
from inbox import handle_once

from vigil import verify

SECRET = os.environ["VIGIL_WEBHOOK_SECRET"]

app = Flask(__name__)
app.config["MAX_CONTENT_LENGTH"] = 2 * 1024 * 1024


@app.post("/vigil")
def receive() -> tuple[str, int]:
    body = request.get_data()  # the raw bytes, not request.json
    if not verify(SECRET, request.headers.get("X-VIGIL-Signature"), body):
        return "bad signature", 401
    handle_once(json.loads(body))
    return "", 204


if __name__ == "__main__":
    app.run(host="127.0.0.1", port=int(os.environ.get("PORT", "8000")))
