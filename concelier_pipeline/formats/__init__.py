"""Bytes to observations, one module a format."""
