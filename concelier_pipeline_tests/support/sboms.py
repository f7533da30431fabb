"""Small SBOMs and VEX documents."""

import base64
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


def in_toto(predicate, *subjects):
    """Each subject is a name and the hexadecimal SHA-256."""
    named = [{"name": name, "digest": {"sha256": digest}} for name, digest in subjects]
    return {"_type": "https://in-toto.io/Statement/v1", "subject": named, "predicate": predicate}


def dsse(payload, encode=base64.b64encode):
    encoded = encode(json.dumps(payload).encode()).decode()
    return {"payloadType": "application/vnd.in-toto+json", "payload": encoded, "signatures": [{"sig": "AAAA"}]}


def sigstore(payload):
    return {"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "dsseEnvelope": dsse(payload)}
