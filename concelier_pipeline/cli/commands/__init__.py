"""Holds one module for each command, each with a Typer `app`. Only the module of the requested command is imported."""
