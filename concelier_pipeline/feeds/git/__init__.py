"""Reads advisory files out of the history of a git repository, with git itself and without a checkout."""
