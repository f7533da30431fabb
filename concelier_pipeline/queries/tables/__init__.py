"""Presents a tenant as tidy tables: pandas frames, Parquet and CSV."""
