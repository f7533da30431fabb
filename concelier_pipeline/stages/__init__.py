"""The pipeline, with one folder for each Dagster asset: fetch, observe, link, cache and emit."""
