"""The server store: every tenant in one MongoDB database. Only `store.opening` imports it, and only when asked."""
