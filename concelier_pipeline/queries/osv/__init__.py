"""Serves a tenant's records in OSV's format to other scanners, in the form of OSV.dev's API and of its bucket."""
