"""Tells which packages a tenant can check: those that a whole database covers and no unread input concerns."""
