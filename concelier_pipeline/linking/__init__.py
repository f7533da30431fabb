"""Pure rules: membership, conflicts and precedence. No store, clock or Dagster."""
