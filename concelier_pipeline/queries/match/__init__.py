"""Tells which flaws affect a list of packages, which sources say so, and what could not be checked."""
