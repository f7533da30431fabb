"""Converts YAML to the equivalent JSON.

PyYAML's own loaders turn the version `1.10` into 1.1 and times into objects, overflow the C stack on deep nesting
and expand aliases without limit. So values are built here from its parser's events.
"""

import re
from typing import Any

import yaml
from msgspec import Raw

from concelier_pipeline.formats.files.json_values import MAX_NESTING, TOO_DEEP
from concelier_pipeline.formats.values.fields import Json, quoted
from concelier_pipeline.model.canonical import canonical_json

MAX_YAML_MIB = 32
MAX_ALIAS_EXPANSION = 1_000_000

_CONSTANTS = (
    dict.fromkeys(("", "~", "null", "Null", "NULL"))
    | dict.fromkeys(("true", "True", "TRUE"), True)
    | dict.fromkeys(("false", "False", "FALSE"), False)
)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+(e[-+][0-9]{1,2})?)?")
# Under these keys, a value that looks like a number is a version or a name, and so stays text.
_TEXT_KEY = re.compile(r"(?i).*version.*|introduced|fixed|last_affected|limit|lessThan.*|at|name|product|product_id")
_MERGE_KEY = "<<"
_STRING_TAG = "tag:yaml.org,2002:str"


def yaml_to_json(data: bytes) -> bytes:
    """Returns the YAML as JSON. Several documents become one list. Raises ValueError if the YAML cannot be read."""
    if len(data) > MAX_YAML_MIB << 20:
        raise ValueError(f"larger than YAML's limit of {MAX_YAML_MIB} MiB")
    builder = _Builder(yaml.CBaseLoader(data))
    try:
        documents = builder.documents()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
        raise ValueError(f"not valid YAML: {problem}" + (f" (line {mark.line + 1})" if mark else "")) from error
    return canonical_json(documents[0] if len(documents) == 1 else documents)


class _Builder:
    def __init__(self, parser: Any) -> None:
        self._next = parser.get_event
        # Maps each anchor to its value, and to the value's size in characters once its own aliases are expanded.
        self._anchors: dict[str, tuple[object, int]] = {}
        self._expansion = 0

    def documents(self) -> list[object]:
        found = []
        while type(event := self._next()) is not yaml.StreamEndEvent:
            if type(event) is yaml.DocumentStartEvent and (value := self._value(self._next(), "", 0)) is not None:
                found.append(value)
        return found

    def _value(self, event: Any, key: str, depth: int) -> object:
        kind, expansion = type(event), self._expansion
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor)
        end = event
        value: Any
        if kind is yaml.ScalarEvent:
            value = _scalar(event, key)
        elif depth > MAX_NESTING:
            raise ValueError(TOO_DEEP)
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(end := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(end, key, depth + 1))
        else:
            value = {}
            while type(end := self._next()) is not yaml.MappingEndEvent:
                inner_key = _key(end, value)
                value[inner_key] = self._value(self._next(), inner_key, depth + 1)
            if _MERGE_KEY in value:
                _merge(value)
        if event.anchor:
            size = end.end_mark.index - event.start_mark.index + self._expansion - expansion
            self._anchors[event.anchor] = value, size
        return value

    def _alias(self, anchor: str) -> object:
        if anchor not in self._anchors:
            raise ValueError(f"not valid YAML: the alias {quoted(anchor)} is undefined or holds itself")
        value, size = self._anchors[anchor]
        self._expansion += size
        if self._expansion > MAX_ALIAS_EXPANSION:
            raise ValueError(f"its YAML aliases expand to more than {MAX_ALIAS_EXPANSION:,} characters")
        return value


def _key(event: Any, mapping: Json) -> str:
    is_text = type(event) is yaml.ScalarEvent
    if not is_text:
        raise ValueError(f"a YAML key is not text (line {event.start_mark.line + 1})")
    # If repeated keys were allowed, two records joined without `---` would be read as the second record alone.
    if event.value in mapping:
        raise ValueError(
            f"not valid YAML: the key {quoted(event.value)} is repeated (line {event.start_mark.line + 1})"
        )
    return str(event.value)


def _merge(mapping: Json) -> None:
    merged = mapping.pop(_MERGE_KEY)
    for defaults in merged if isinstance(merged, list) else [merged]:
        if isinstance(defaults, dict):
            mapping.update({key: value for key, value in defaults.items() if key not in mapping})


def _scalar(event: Any, key: str) -> object:
    text = event.value
    if event.style or event.tag == _STRING_TAG:
        return text
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _NUMBER.fullmatch(text) and not _TEXT_KEY.fullmatch(key[:80]):
        return Raw(text)
    return text
