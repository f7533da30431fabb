"""Which flaws affect these packages, who says so, and what could not be checked."""
