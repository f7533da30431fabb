"""Sends events out: holds the brokers, the spool, the journal and the signatures."""
