"""One module for each group of routes. Each lists its OPERATIONS."""
