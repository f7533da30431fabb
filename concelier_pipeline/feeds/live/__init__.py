"""Feeds that are fetched. Each kind in `spec.KINDS` is a module here with a function `fetch(download)`."""
