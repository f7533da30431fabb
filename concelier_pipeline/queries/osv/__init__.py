"""A tenant's records in OSV's format, for other people's scanners: as OSV.dev's API, and as its bucket."""
