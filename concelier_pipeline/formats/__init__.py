"""Reads the bytes of advisory files into observations. Each format has its own module."""
