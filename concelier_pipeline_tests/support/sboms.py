"""Small SBOMs and VEX documents."""

import json


def cyclonedx(*purls, subject=None, **fields):
    metadata = {"component": {"type": "application", "bom-ref": "root", **subject}} if subject else {}
    components = [{"type": "library", "bom-ref": purl, "purl": purl} for purl in purls]
    return {"bomFormat": "CycloneDX", "metadata": metadata, "components": components} | fields


def statement(flaw, product, *parts, status="not_affected", **fields):
    named = {"@id": product} | ({"subcomponents": [{"@id": part} for part in parts]} if parts else {})
    return {
        "vulnerability": {"name": flaw},
        "products": [named],
        "status": status,
        "impact_statement": "Unused.",
    } | fields


def openvex(*statements):
    return {
        "@context": "https://openvex.dev/ns/v0.2.0",
        "author": "Quill Security",
        "timestamp": "2025-01-01T00:00:00Z",
        "version": 1,
        "statements": list(statements),
    }


def saved(path, document):
    path.write_text(json.dumps(document, indent=1))
    return path
