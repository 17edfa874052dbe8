"""Run with: VIGIL_WEBHOOK_SECRET=whsec_... python django_receiver.py"""

import json
import os

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from inbox import handle_once

from vigil import verify

SECRET = os.environ["VIGIL_WEBHOOK_SECRET"]


@csrf_exempt  # VIGIL has no CSRF token; the signature does that job
@require_POST
def receive(request: HttpRequest) -> HttpResponse:
    if not verify(SECRET, request.headers.get("X-VIGIL-Signature"), request.body):
        return HttpResponse("bad signature", status=401)
    handle_once(json.loads(request.body))
    return HttpResponse(status=204)


urlpatterns = [path("vigil", receive)]

if __name__ == "__main__":
    settings.configure(
        ROOT_URLCONF=__name__,
        ALLOWED_HOSTS=["127.0.0.1", "localhost"],
        MIDDLEWARE=["django.middleware.csrf.CsrfViewMiddleware"],
        DATA_UPLOAD_MAX_MEMORY_SIZE=2 * 1024 * 1024,
    )
    port = os.environ.get("PORT", "8000")
    execute_from_command_line(["django", "runserver", "--noreload", f"127.0.0.1:{port}"])
