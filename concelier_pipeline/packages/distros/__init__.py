"""Knows the releases, errata, parallel build lines and rebuilt packages of Linux distributions."""
