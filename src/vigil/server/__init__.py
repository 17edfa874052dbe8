"""The HTTP service and its wiring. It may import `gate` and every package below that.

A request passes the `door`, and then reaches one of the `routes` or a page of the `console`.
`jobs` run in the background, and `openapi` describes the routes.
"""
