"""Typed records, ids and canonical JSON: what every other layer shares."""
