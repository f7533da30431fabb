"""Selects what a public data set may hold of a tenant, and describes it."""
