"""Tells beforehand what a decision, a correction or a link would change in a match. Enter at `comparing.py`."""
