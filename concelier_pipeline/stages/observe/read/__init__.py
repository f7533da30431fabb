"""Reads a run's files into the store. No record becomes current here."""
