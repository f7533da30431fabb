"""Finds the versions on which the members of a linkset disagree."""
