"""Builds what Dagster's UI shows for our assets: metadata, pictures, columns and links."""
