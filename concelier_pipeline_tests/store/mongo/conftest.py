import pytest


@pytest.fixture(params=[pytest.param("mongo", marks=pytest.mark.mongo)])
def any_store(request, mongo_database):
    return request.param
