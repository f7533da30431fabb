"""The server store, with every tenant in one MongoDB database. `store.opening` imports it if a store URL is set."""
