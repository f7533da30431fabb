from msgspec.structs import replace

from concelier_pipeline.settings import TenantSettings


def set_policy(pipeline, **overrides):
    """`ranks` and `confidence`, for the pipeline's next run."""
    pipeline.settings = replace(pipeline.settings, tenants={pipeline.tenant: TenantSettings(**overrides)})
