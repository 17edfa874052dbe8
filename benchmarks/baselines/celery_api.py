"""The accepting half of FastAPI + Celery + Redis: it answers once Redis has each task."""

import secrets
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.baselines import envelope
from benchmarks.baselines.celery_worker import deliver

app = FastAPI()
webhooks: dict[str, tuple[str, str, str | None]] = {}


class Webhook(BaseModel):
    url: str
    tls: dict[str, str] = {}


class Published(BaseModel):
    event: str
    data: dict[str, Any]


@app.post("/webhooks", status_code=201)
async def register(wanted: Webhook) -> dict[str, str]:
    name, secret = secrets.token_hex(8), f"whsec_{secrets.token_hex(24)}"
    webhooks[name] = (wanted.url, secret, wanted.tls.get("ca"))
    return {"id": name, "secret": secret}


@app.delete("/webhooks/{name}")
async def remove(name: str) -> None:
    del webhooks[name]


@app.post("/events", status_code=202)
def publish(published: Published) -> None:
    for webhook in list(webhooks.values()):
        delivery, body = envelope.wrap(published.event, published.data)
        deliver.delay(*webhook, published.event, delivery, body.decode())
