"""Builds `/openapi.json` from the routes' types. It may import `routing`, but no route."""
