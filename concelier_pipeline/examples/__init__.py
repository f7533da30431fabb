"""Holds the invented advisories, SBOMs and KEV catalogue that the tutorials use."""
