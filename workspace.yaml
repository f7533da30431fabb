load_from:
  - python_module: concelier_pipeline.definitions
