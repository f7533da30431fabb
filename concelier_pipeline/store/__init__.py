"""One narrow protocol for a tenant's data, and the databases behind it."""
