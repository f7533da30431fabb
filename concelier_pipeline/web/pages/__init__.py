"""Serves the pages for people. They are rendered on the server, and use no JavaScript."""
