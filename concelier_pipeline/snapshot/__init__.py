"""A tenant's observations and linksets at one point of its revision log. Stages and queries both read through this."""
