"""Keeps each watched product's findings current, and records an event for each change."""
