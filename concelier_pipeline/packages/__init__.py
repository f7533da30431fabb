"""Package identity, version order and range evaluation. Pure: no store, no clock."""
