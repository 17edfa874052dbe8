"""Run with: VIGIL_WEBHOOK_SECRET=whsec_... python fastapi_receiver.py"""

import json
import os

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from inbox import handle_once

from vigil import verify

SECRET = os.environ["VIGIL_WEBHOOK_SECRET"]
MAX_BODY = 2 * 1024 * 1024

app = FastAPI()


@app.post("/vigil")
async def receive(request: Request) -> Response:
    body = bytearray()  # the raw bytes, not a model; request.body() would read without limit
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            return Response("too large", 413)
    if not verify(SECRET, request.headers.get("X-VIGIL-Signature"), body):
        return Response("bad signature", 401)
    await run_in_threadpool(handle_once, json.loads(body))
    return Response(status_code=204)


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8000")))
