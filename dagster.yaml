# Dagster's settings. `dagster dev` reads this file in the checkout; `concelier` copies it into its home once.
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 2
    # One run at a time for each tenant. The store's lease covers runs that do not come through the queue.
    tag_concurrency_limits:
      - key: dagster/partition
        value:
          applyLimitPerUniqueValue: true
        limit: 1
run_monitoring:
  enabled: true
# The sensors tick every few seconds, and most ticks find nothing.
retention:
  schedule:
    purge_after_days: 30
  sensor:
    purge_after_days:
      skipped: 1
      failure: 7
      success: 30
# Keeps each step's events out of the terminal. The UI still shows them.
python_logs:
  python_log_level: INFO
