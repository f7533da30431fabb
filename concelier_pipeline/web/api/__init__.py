"""Serves the JSON API, and describes it in OpenAPI."""
