"""The `epss` asset: give readers the newest day of scores."""
