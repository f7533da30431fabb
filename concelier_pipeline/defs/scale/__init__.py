"""Scale-out on Celery. Nothing here is imported unless `celery_url` is set."""
