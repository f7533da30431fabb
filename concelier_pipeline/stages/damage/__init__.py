"""Finds damaged rows, and repairs each row that can be derived from undamaged rows."""
