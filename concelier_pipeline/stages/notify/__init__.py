"""Tells people of new findings, lost coverage and stale feeds. The asset `emitted_events` does this last."""
