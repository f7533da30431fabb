"""The stages: plain functions over a store. Each drains what the one before it left."""
