"""Puts the versions of each ecosystem in order."""
