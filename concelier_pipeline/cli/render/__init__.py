"""Writes the commands' results for a person at a terminal."""
