"""The `observations` asset: read input, and choose the current copy of each record."""
