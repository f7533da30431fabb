"""The `backfill` asset: reads the history of git repositories, and publishes each day under its own date."""
