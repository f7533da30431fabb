"""One module a command, each with a Typer `app`. Only the one that is asked for is imported."""
