"""A small Debian image, in which two binaries come from one source package, and the records of its flaws."""

from concelier_pipeline_tests.support.matching import entry
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, kev, osv
from concelier_pipeline_tests.support.sboms import cyclonedx

IMAGE = cyclonedx(
    "pkg:deb/debian/libquill1@1%3A1.0%2Bdfsg-1?distro=debian-12&upstream=quill",
    "pkg:deb/debian/quill-bin@1.0%2Bdfsg-1%2Bb1?distro=debian-12&upstream=quill%401%3A1.0%2Bdfsg-1",
    "pkg:deb/debian/wren@1.0-1?distro=debian-12",
    "pkg:deb/debian/heron@1.0-1?distro=debian-12",
    subject={"type": "container", "name": "registry.example/shop", "version": "3.0"},
)
IMAGE["metadata"]["timestamp"] = "2025-02-03T10:00:00Z"

IMAGE_RECORDS = (
    *(
        osv(f"DEBIAN-{cve(number)}", cve(number), vector=vector, affected=[entry("Debian:12", name, fixed)])
        for number, name, fixed, vector in [
            (1, "quill", "1:1.1-1", MEDIUM),
            (2, "quill", "1:1.1-1", MEDIUM),
            (3, "quill", "1:1.2-1", HIGH),
            (4, "wren", None, CRITICAL),
            (5, "heron", "1.1-1", MEDIUM),
        ]
    ),
    kev([5]),
)
