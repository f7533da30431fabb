"""Decides whether a match passes a threshold. The command, Python, the API and SARIF all ask this package."""
