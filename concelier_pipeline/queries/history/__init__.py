"""Tells how one flaw changed over time."""
