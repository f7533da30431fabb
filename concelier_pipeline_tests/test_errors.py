"""A worker process sends its error to the main process, which needs it to be picklable."""

import pickle
import pkgutil
from importlib import import_module
from inspect import signature

import concelier_pipeline
from concelier_pipeline.model.errors import ConcelierError

ARGUMENTS = {"choices": ["a", "b"], "results": {}, "headers": None}


def subclasses(error_class):
    return {error_class}.union(*map(subclasses, error_class.__subclasses__()))


def test_every_error_keeps_its_class_its_message_and_its_fields():
    for module in pkgutil.walk_packages(concelier_pipeline.__path__, "concelier_pipeline."):
        import_module(module.name)
    classes = subclasses(ConcelierError)
    assert len(classes) > 20
    for error_class in classes:
        names = list(signature(error_class.__init__).parameters)[1:]
        error = error_class(*(ARGUMENTS.get(name, f"some {name}") for name in names))
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (error_class, str(error), vars(error))
