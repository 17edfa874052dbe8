"""The headers of a delivery, as OpenAPI describes them."""


def delivery_headers(event: str) -> list[tuple[str, str, dict[str, str]]]:
    """Each header's name, description and schema."""
    return [
        ("X-VIGIL-Event", "The event's name.", {"type": "string", "const": event}),
        (
            "X-VIGIL-Delivery",
            "The envelope's id, the same on every retry.",
            {"type": "string", "format": "uuid"},
        ),
        (
            "X-VIGIL-Signature",
            '`t=<unix seconds>,v1=<hex HMAC-SHA256(secret, "{t}.{body}")>`, with a second `v1` '
            "during a rotation's grace period.",
            {"type": "string", "pattern": "^t=[0-9]+(,v1=[0-9a-f]{64}){1,2}$"},
        ),
    ]
