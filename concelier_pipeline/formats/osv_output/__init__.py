"""Writes a record of any format as valid OSV, for the OSV protocol and the mirror."""
