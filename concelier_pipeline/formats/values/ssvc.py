"""Reads SSVC decisions, which say whether a flaw is exploited, can be automated, and gives total control."""

import re

from concelier_pipeline.formats.values.fields import Fields, Json
from concelier_pipeline.model.observation import Exploitation

_VECTOR = re.compile(r"SSVCv2((?:/\w{1,2}:\w)+)(?:/([0-9]{4}-[^/\s]+))?")
_WORDS_OF_LETTERS = {
    "E": {"N": "none", "P": "poc", "A": "active"},
    "A": {"N": "no", "Y": "yes"},
    "T": {"P": "partial", "T": "total"},
}


def from_object(fields: Fields, decision: Json, author: str) -> list[Exploitation]:
    """Reads a decision in its JSON form. CVE records spell a point `Technical Impact`, and NVD `technicalImpact`."""
    points = {
        name.replace(" ", "").lower(): word.lower()
        for option in fields.children(decision, "options")
        for name in sorted(option)
        if (word := fields.line(option, name))
    }
    exploitation, automatable, impact = map(points.get, ("exploitation", "automatable", "technicalimpact"))
    if not (exploitation or automatable or impact):
        return []
    return [Exploitation("ssvc", author, fields.time(decision, "timestamp"), exploitation, automatable, impact)]


def from_vector(fields: Fields, text: str) -> list[Exploitation]:
    """Reads a vector such as `SSVCv2/E:P/A:N/T:P/2024-09-18T19:25:28Z/`, which CISA's CSAF documents put in a note."""
    if not (vector := _VECTOR.match(text)):
        return []
    letters = dict(point.split(":") for point in vector[1].split("/")[1:])
    exploitation, automatable, impact = (words.get(letters.get(key, "")) for key, words in _WORDS_OF_LETTERS.items())
    return [Exploitation("ssvc", "", fields.time({"SSVC": vector[2]}, "SSVC"), exploitation, automatable, impact)]
