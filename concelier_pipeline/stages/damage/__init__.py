"""Finds damaged rows, and mends those that can be derived from sound ones."""
