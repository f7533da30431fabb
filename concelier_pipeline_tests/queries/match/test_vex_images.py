"""Which names in a VEX statement reach an image, as Syft, Trivy and attestations describe it."""

import json

import pytest

from concelier_pipeline.formats.sbom import read_sbom
from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.queries.match.vex_targets import SbomComponents
from concelier_pipeline_tests.support.sboms import cyclonedx, dsse, in_toto, openvex, statement
from concelier_pipeline_tests.support.vex import OF_SHOP, WIDGET, A

HEX, OTHER = "a1" * 32, "b2" * 32
BY_DIGEST = f"pkg:oci/shop@sha256%3A{HEX}"


def image(name, version=None, **fields):
    return cyclonedx(WIDGET, subject={"type": "container", "name": name, "version": version, **fields})


ONE_IMAGE = {
    "syft": image("docker.io/library/shop:3", f"sha256:{HEX}"),
    "trivy": image("shop:3", purl=f"{BY_DIGEST}?arch=amd64&repository_url=index.docker.io%2Flibrary%2Fshop"),
    "trivy, from a file": image(
        "/tmp/saved.tar",
        properties=[
            {"name": "aquasecurity:trivy:RepoTag", "value": "shop:3"},
            {"name": "aquasecurity:trivy:RepoDigest", "value": f"shop@sha256:{HEX}"},
        ],
    ),
    "attested": dsse(in_toto(image("shop", "3"), ("index.docker.io/library/shop", HEX))),
    "only attested": in_toto(cyclonedx(WIDGET), ("pkg:docker/shop@3?platform=linux%2Famd64", HEX)),
}


def reaches(vex, sbom, product=None):
    read = read_sbom(json.dumps(sbom).encode(), "sbom")
    [widget] = (component for component in read.components if component.purl == WIDGET)
    [stated], parts = read_vex(json.dumps(vex).encode(), "vex"), SbomComponents(read, product)
    [place] = parts.places_of(widget)
    return parts.is_named(place, stated.targets)


def about(product):
    return openvex(statement(A, product, WIDGET))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (BY_DIGEST, True),
        (f"pkg:oci/shop@sha256:{HEX}?repository_url=index.docker.io/library", True),
        (f"pkg:oci/copy@sha256:{HEX}?repository_url=mirror.example/copy", True),
        ("pkg:oci/shop", True),
        ("pkg:oci/shop?tag=3", True),
        ("pkg:oci/shop?repository_url=docker.io/library/shop", True),
        ("pkg:oci/shop?repository_url=https://registry-1.docker.io/library/shop/", True),
        ("pkg:docker/library/shop@3", True),
        ("pkg:generic/shop@3", True),
        (f"index.docker.io/library/shop@sha256:{HEX}", True),
        ("docker.io/shop:3", True),
        (f"sha256:{HEX}", True),
        (f"pkg:oci/shop@sha256:{OTHER}?tag=3", False),
        (f"pkg:oci/shop@sha256:{HEX[:12]}", False),
        (f"shop:3@sha256:{OTHER}", False),
        ("pkg:oci/shop?tag=4", False),
        ("pkg:oci/shop?repository_url=ghcr.example/library/shop", False),
        ("pkg:docker/acme/shop@3", False),
        ("pkg:oci/cart", False),
        ("pkg:npm/shop", False),
        ("pkg:generic/shop@4", False),
        ("localhost:5000/shop:3", False),
    ],
)
def test_every_description_of_one_image_is_reached_by_the_same_names(name, expected):
    assert {tool: reaches(about(name), sbom) for tool, sbom in ONE_IMAGE.items()} == dict.fromkeys(ONE_IMAGE, expected)
    assert reaches(about(name), cyclonedx(WIDGET), product=f"shop:3@sha256:{HEX}") == expected


def test_what_the_sbom_does_not_tell_is_not_assumed():
    assert not reaches(about(BY_DIGEST), image("shop", "3"))
    assert not reaches(about("pkg:oci/shop?tag=latest"), image("shop", f"sha256:{HEX}"))
    assert not reaches(about(f"{BY_DIGEST}?arch=arm64"), ONE_IMAGE["trivy"])
    assert not reaches(about("docker.io/shop"), image("shop", purl=f"{BY_DIGEST}?repository_url=ghcr.example/a/shop"))
    assert not reaches(about(BY_DIGEST), in_toto(cyclonedx(WIDGET), ("shop", HEX), ("cart", OTHER)))


@pytest.mark.parametrize(("digest", "expected"), [(HEX, True), (OTHER, False)])
def test_a_hash_narrows_the_product(digest, expected):
    for named in ({}, {"@id": "pkg:oci/shop"}, {"@id": "shop:3"}):
        vex = openvex(statement(A, "", products=[named | {"hashes": {"sha-256": digest}}]))
        assert reaches(vex, ONE_IMAGE["syft"]) == expected


@pytest.mark.parametrize(("digest", "expected"), [(HEX, True), (OTHER, False)])
def test_a_statement_with_no_product_is_about_the_attestations_subject(digest, expected):
    inheriting = openvex(statement(A, "", products=None))
    for name in ("docker.io/library/shop", "pkg:oci/shop", "_"):
        assert reaches(in_toto(inheriting, (name, digest)), ONE_IMAGE["trivy"]) == expected
    assert not reaches(in_toto(about("pkg:oci/cart"), ("shop", digest)), ONE_IMAGE["trivy"])


def test_a_folder_is_reached_by_its_generic_purl():
    folder = cyclonedx(WIDGET, subject={"type": "file", "name": "Shop", "version": "3"})
    assert [reaches(about(f"pkg:generic/Shop@{version}"), folder) for version in "34"] == [True, False]
    assert reaches(about("shop@3"), cyclonedx(WIDGET), product="pkg:generic/shop@3")


def test_an_attested_program_keeps_its_own_names():
    assert reaches(about("shop@3.0.0"), in_toto(OF_SHOP, ("ghcr.example/acme/store", HEX)))
