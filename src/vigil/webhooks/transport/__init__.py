"""Makes one signed request with libcurl. It may import `subscriptions` and all below that."""
