"""Finding linksets by what they are about."""
