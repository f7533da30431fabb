"""Answers questions about links, unlinks, and the duplicates that are suggested for linking."""
