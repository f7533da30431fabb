"""Dagster wiring only: each definition opens a tenant's store, calls one stage and reports."""
