"""Reads a tenant's corrections: their states, what they overrule, and how they change a source's OSV record."""
