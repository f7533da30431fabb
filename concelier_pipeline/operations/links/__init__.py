"""Links a record to a flaw, unlinks it, or refuses a suggested duplicate. Enter at `editing.py`."""
