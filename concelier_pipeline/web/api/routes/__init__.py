"""Holds one module for each group of routes. Each module has a `router`, which `web/app.py` includes."""
