"""Corrects what earlier runs did, for the commands `replay` and `take-back`."""
