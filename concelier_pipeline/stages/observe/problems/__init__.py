"""Records the input that could not be read or had to be refused."""
