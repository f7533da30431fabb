"""Tells when each source first called a version affected, by running the matcher over the past."""
