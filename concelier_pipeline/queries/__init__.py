"""What the command, the API and Python read: search, match, history, tables and exports."""
