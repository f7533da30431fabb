"""Defines Dagster's asset checks. The rules that they run are in `stages/checks/`."""
