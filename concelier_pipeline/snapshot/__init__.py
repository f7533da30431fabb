"""Shows a tenant's observations and linksets at one point of its revision log, for both stages and queries."""
