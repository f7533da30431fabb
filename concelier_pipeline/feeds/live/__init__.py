"""Fetches live feeds. Each kind in `spec.KINDS` is a module here with a function `fetch(download)`."""
