"""The `linksets` asset: build the linksets that changed, check them and publish them."""
