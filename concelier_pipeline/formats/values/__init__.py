"""Reads the values that several formats share, such as CVSS vectors, CWE ids and links."""
