"""Holds what an operator does outside a pipeline run, such as status, verify, dump, restore and resending events."""
