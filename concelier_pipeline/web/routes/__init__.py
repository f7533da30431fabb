"""One module for each group of routes. Each has a `router`, which app.py includes."""
