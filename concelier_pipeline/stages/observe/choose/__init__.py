"""Makes one copy of each record current, and writes the revision and its event."""
