"""Tracks what each feed has delivered, and removes a record once no feed has it."""
