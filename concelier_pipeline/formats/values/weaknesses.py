"""Finds CWE ids in text, and spells them all like `CWE-79`."""

import re
from collections.abc import Iterable

from concelier_pipeline.model.observation import Weakness

_CWE = re.compile(r"\bCWE[-_ ]?0*([1-9][0-9]{0,5})\b", re.IGNORECASE)


def weaknesses_in(texts: Iterable[object], author: str = "", role: str = "") -> list[Weakness]:
    """Returns each CWE id in the texts once. Placeholders such as `n/a` and `NVD-CWE-noinfo` are silently ignored."""
    numbers = (number for text in texts if isinstance(text, str) for number in _CWE.findall(text))
    return [Weakness(f"CWE-{number}", author, role) for number in dict.fromkeys(numbers)]
