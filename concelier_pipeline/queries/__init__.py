"""What the doors and the stages read. Nothing here takes the write lease."""
