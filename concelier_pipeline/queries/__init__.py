"""Holds the queries of the command, the HTTP API and the Python API: search, match, history, tables and exports."""
