"""Finds linksets by what they are about."""
