"""The `concelier` command."""
