import base64
import gzip
import json

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.formats import sbom
from concelier_pipeline.formats.sbom import read_sbom
from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.records import osv
from concelier_pipeline_tests.support.sboms import cyclonedx, dsse, in_toto, openvex, sigstore, statement
from concelier_pipeline_tests.support.vex import TOOL, WIDGET, A

# The note makes the two alphabets of base64 differ.
SBOM, VEX = cyclonedx(WIDGET, note="???>>>???"), openvex(statement(A, WIDGET))
PROVENANCE = sigstore(in_toto({"buildType": "make"}))


def lines(*documents):
    return "".join(f"{json.dumps(document)}\r\n" for document in documents).encode()


WRAPPED = {
    "gzip": (lambda document: gzip.compress(lines(document)), False),
    "in-toto": (lambda document: lines(in_toto(document)), False),
    "cosign's Data": (lambda document: lines(dsse(in_toto({"Data": document, "Timestamp": ""}))), True),
    "cosign's Data as text": (lambda document: lines(dsse(in_toto({"Data": json.dumps(document)}))), True),
    "predicate as text": (lambda document: lines(dsse(in_toto(json.dumps(document)))), True),
    "DSSE with no statement": (lambda document: lines(dsse(document)), True),
    "unpadded": (lambda document: lines(dsse(document, lambda data: base64.urlsafe_b64encode(data).strip(b"="))), True),
    "base64 in lines": (lambda document: lines(dsse(in_toto(document), base64.encodebytes)), True),
    "gzipped bundle": (lambda document: gzip.compress(lines(sigstore(in_toto(document)))), True),
    "beside provenance": (lambda document: lines(PROVENANCE, sigstore(in_toto(document))), True),
    "signed twice": (lambda document: lines(dsse(in_toto(document)), sigstore(in_toto(document))), True),
    "by PowerShell": (lambda document: lines(PROVENANCE, dsse(in_toto(document))).decode().encode("utf-16"), True),
    "its own signature": (lambda document: lines(document | {"signature": {"value": "AAAA"}}), True),
}


@pytest.mark.parametrize("form", WRAPPED)
def test_a_wrapped_document_gives_what_the_plain_one_gives(form):
    wrap, is_signed = WRAPPED[form]
    assert read_sbom(wrap(SBOM), "file") == read_sbom(lines(SBOM), "file")._replace(is_signed=is_signed)
    [plain] = read_vex(lines(VEX), "file")
    assert read_vex(wrap(VEX), "file") == [plain._replace(is_signed=is_signed)]


def test_every_vex_attestation_of_a_file_is_read():
    later = openvex(statement(A, WIDGET, status="affected"))
    data = lines(dsse(in_toto(VEX)), dsse(in_toto(SBOM)), PROVENANCE, dsse(in_toto(later)))
    assert [stated.note.status for stated in read_vex(data, "file")] == ["not_affected", "affected"]


def nested(depth):
    return in_toto(nested(depth - 1)) if depth else SBOM


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(lines(SBOM))[:-9], "damaged or cut short"),
        (gzip.compress(lines(SBOM))[:-8] + bytes(8), "damaged or cut short"),
        (lines(dsse(SBOM) | {"payload": "not base64!"}), "not base64"),
        (lines({"messageSignature": {}}), "only a signature"),
        (lines(PROVENANCE), "not a CycloneDX or SPDX"),
        (lines(dsse(SBOM), dsse(cyclonedx(TOOL))), "holds 2 SBOMs"),
        (lines(dsse(SBOM), dsse(cyclonedx(TOOL)))[:-30], "not valid JSON"),
        (lines(nested(7)), "more than 6 wrappers"),
    ],
    ids=range(8),
)
def test_a_bad_wrapper_is_refused_with_its_cause(data, cause):
    with pytest.raises(UsageError, match=cause):
        read_sbom(data, "file")


def test_gzip_is_unpacked_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(sbom, "MAX_SBOM_BYTES", 1 << 20)
    assert read_sbom(gzip.compress(lines(SBOM).ljust(1 << 20)), "file").components
    # The file's end is missing, so a reader that went past the limit would call it damaged.
    with pytest.raises(UsageError, match="unpacks to more than 1 MiB"):
        read_sbom(gzip.compress(lines(SBOM).ljust(8 << 20))[:-20], "file")


def test_the_command_python_and_a_watch_read_wrapped_files(embedded, tmp_path):
    embedded.run(osv("GHSA-a", A, package="widget"))
    sbom_file, vex_file = tmp_path / "bom.json.gz", tmp_path / "vex.json.gz"
    sbom_file.write_bytes(gzip.compress(lines(sigstore(in_toto(SBOM)))))
    vex_file.write_bytes(gzip.compress(lines(dsse(in_toto(VEX)))))
    shown = concelier("match", "--sbom", sbom_file, "--vex", vex_file)
    assert "signature on the SBOM was not checked" in shown.stdout + shown.stderr
    Advisories().watch("shop", sbom_file, vex=vex_file)
    for report in (Advisories().match_report(sbom=sbom_file, vex=vex_file), concelier_json("watch", "show", "shop")):
        assert (len(report["suppressed"]), sum("signature" in notice for notice in report["notices"])) == (1, 2)
    refused = concelier("accept", A, WIDGET, "--why=unused", "--expires=2099-01-01", "--vex", vex_file, status=2)
    assert "not plain OpenVEX" in refused.stderr
