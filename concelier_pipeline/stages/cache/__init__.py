"""The `linkset_cache` asset: give each published linkset its cache entry."""
