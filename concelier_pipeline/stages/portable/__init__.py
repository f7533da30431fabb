"""A tenant as one file, and back."""
