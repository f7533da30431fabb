"""The `emitted_events` asset: release the events of what is published, and send them to the broker."""
