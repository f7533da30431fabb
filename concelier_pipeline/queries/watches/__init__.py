"""Reads watched products: their SBOMs and VEX documents, and the findings that runs keep for them."""
