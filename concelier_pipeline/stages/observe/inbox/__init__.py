"""Reads the files that people drop in a tenant's inbox folder."""
