"""What a CSAF document, or one of its flaws, says in prose."""

from concelier_pipeline.formats import ssvc
from concelier_pipeline.formats.fields import Fields, Json, one_line
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.observation import Exploitation


def _notes(fields: Fields, parent: Json, category: str) -> list[str]:
    notes = (note for note in fields.children(parent, "notes") if note.get("category") == category)
    return [text for note in notes if (text := fields.text(note, "text"))]


def description_of(fields: Fields, parents: list[Json]) -> str | None:
    """Red Hat has a `description` note. CISA and Siemens put the same in `summary` notes."""
    texts = (text for one in parents for text in _notes(fields, one, "description") or _notes(fields, one, "summary"))
    return "\n\n".join(dict.fromkeys(texts)) or None


def title_of(fields: Fields, flaw: Json) -> str | None:
    """Many flaws have no title, or only their CVE for one."""
    stated = fields.text(flaw, "title")
    titles = [stated] if stated and not is_cve(stated) else []
    titles += [*_notes(fields, flaw, "summary"), *_notes(fields, flaw, "description")]
    return one_line(titles[0]) if titles else fields.line(fields.child(flaw, "cwe"), "name")


def exploitation_of(fields: Fields, flaw: Json) -> list[Exploitation]:
    found = [sign for text in _notes(fields, flaw, "details") for sign in ssvc.from_vector(fields, text)]
    for threat in fields.children(flaw, "threats"):
        # Red Hat passes a KEV entry on as a link to the catalogue.
        if threat.get("category") == "exploit_status" and "known-exploited" in (fields.text(threat, "details") or ""):
            found.append(Exploitation("kev", date=fields.time(threat, "date")))
    return found
