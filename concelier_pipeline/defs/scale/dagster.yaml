# Dagster's settings on Celery. `concelier` copies this file into its home once.
telemetry:
  enabled: false
nux:
  enabled: false
storage:
  postgres:
    # `concelier` sets this variable from postgres_url.
    postgres_url:
      env: DAGSTER_POSTGRES_URL
# A step's output stays in its worker's log.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
concurrency:
  runs:
    # How many tenants the automation works on at once. Keep it at or above the workers' slots.
    max_concurrent_runs: 8
    tag_concurrency_limits:
      - key: dagster/partition
        value:
          applyLimitPerUniqueValue: true
        limit: 1
run_monitoring:
  enabled: true
retention:
  schedule:
    purge_after_days: 30
  sensor:
    purge_after_days:
      skipped: 1
      failure: 7
      success: 30
python_logs:
  python_log_level: INFO
