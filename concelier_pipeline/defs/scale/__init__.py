"""Runs the pipeline's steps on Celery workers. Nothing here is imported unless `celery_url` is set."""
