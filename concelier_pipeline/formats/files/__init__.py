"""Unwraps a file and splits it into records, whatever advisory format they are in."""
