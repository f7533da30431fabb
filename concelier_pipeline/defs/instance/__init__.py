"""Opens and looks after the product's own Dagster instance: its services, old runs and killed runs."""
