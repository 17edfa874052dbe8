"""The sending half of FastAPI + Celery + Redis. CELERY_BROKER_URL names the broker."""

import functools
import ssl

import urllib3
from celery import Celery

from benchmarks.baselines import envelope

app = Celery("baseline")
app.conf.update(task_acks_late=True, task_ignore_result=True, worker_prefetch_multiplier=16)


@functools.cache
def _pool(ca: str | None) -> urllib3.PoolManager:
    return urllib3.PoolManager(ssl_context=ssl.create_default_context(cadata=ca), timeout=15)


@app.task(autoretry_for=(urllib3.exceptions.HTTPError,), max_retries=5, default_retry_delay=60)
def deliver(url: str, secret: str, ca: str | None, event: str, delivery: str, text: str) -> None:
    body = text.encode()
    headers = envelope.headers(secret, event, delivery, body)
    reply = _pool(ca).request("POST", url, body=body, headers=headers, retries=False)
    if reply.status >= 300:
        raise urllib3.exceptions.HTTPError(f"status {reply.status}")
