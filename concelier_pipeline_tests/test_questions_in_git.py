"""Two answers of docs/how-to/questions.md on real histories, against `git log` as separate code reads it."""

import subprocess
from collections import defaultdict
from datetime import UTC, datetime
from statistics import median

import yaml

from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.test_questions import answer

UNTIL = "2025-01-31"


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True).stdout


def versions_in(folder, until):
    """By path, the file at the end of each day that changed it. The first commit has the day None."""
    log = git(folder, "log", "--reverse", "--first-parent", "--raw", "--no-abbrev", "--no-renames", "--format=@%ct")
    blobs, latest = defaultdict(dict), 0
    for number, commit in enumerate(f"\n{log.decode()}".split("\n@")[1:]):
        seconds, *lines = filter(None, commit.splitlines())
        day = datetime.fromtimestamp(latest := max(latest, int(seconds)), UTC).date()
        for line in lines if day.isoformat() <= until else ():
            blobs[line.split("\t")[1]][day if number else None] = line.split()[3]
    with subprocess.Popen(["git", "-C", folder, "cat-file", "--batch"], stdin=-1, stdout=-1) as cat:

        def read(blob):
            if not blob.strip("0"):
                return None
            cat.stdin.write(f"{blob}\n".encode())
            cat.stdin.flush()
            return yaml.load(cat.stdout.read(int(cat.stdout.readline().split()[2]) + 1).expandtabs(), yaml.CBaseLoader)

        return {path: {day: read(blob) for day, blob in days.items()} for path, days in blobs.items()}


def aliases_of(record):
    return set(record.get("aliases") or ())


def flaws_of(records):
    """Groups the records' ids by flaw. A record with several CVEs is about several flaws, and is left out."""
    names = {record["id"]: {record["id"], *aliases_of(record)} for record in records}
    cves = {name: {alias for alias in ids if alias.startswith("CVE-")} for name, ids in names.items()}
    flaws = defaultdict(set)
    for name in (name for name in names if len(cves[name]) < 2):
        group, ids = {name}, names[name]
        while not cves[name] and (more := {n for n in names if not cves[n] and names[n] & ids} - group):
            group, ids = group | more, ids.union(*(names[n] for n in more))
        named = cves[name] or {cve for n in names if len(cves[n]) == 1 and names[n] & ids for cve in cves[n]}
        if len(named) < 2:
            flaws[min(named or group)].add(name)
    return flaws.values()


def who_is_first(one, other):
    """Returns the flaws, how often each source was first, and the median lead of the first source."""
    days, records = [{}, {}], []
    for files, day_of in zip((one, other), days, strict=True):
        for versions in files.values():
            if last := list(versions.values())[-1]:
                records.append(last)
                day_of[last["id"]] = next(iter(versions))
    since = max(min(filter(None, day_of.values())) for day_of in days)
    until = min(max(filter(None, day_of.values())) for day_of in days)
    leads = []
    for flaw in flaws_of(records):
        sides = [[day_of[name] for name in flaw if name in day_of] for day_of in days]
        if all(side and None not in side and since <= min(side) <= until for side in sides):
            leads.append((min(sides[1]) - min(sides[0])).days)
    return len(leads), sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads), float(median(leads))


def records_that_changed(files, values_of):
    ever = ([record for record in versions.values() if record] for versions in files.values())
    return sum(len({frozenset(values_of(record)) for record in records}) > 1 for records in ever)


def test_who_is_first_and_what_is_corrected_agree_with_git_log(embedded, tmp_path):
    bundles = {"ghsa": shared("corpus/history/ghsa-cargo.bundle"), "rustsec": shared("corpus/history/rustsec.bundle")}
    embedded.backfill(until=UNTIL, **bundles)
    files = {}
    for source, bundle in bundles.items():
        git(tmp_path, "clone", "--quiet", "--bare", bundle, source)
        files[source] = versions_in(tmp_path / source, UNTIL)

    flaws, *rest = who_is_first(files["ghsa"], files["rustsec"])
    assert flaws > 50
    assert answer("Who publishes first").split()[7:13] == ["ghsa", "rustsec", *map(str, (flaws, *rest))]

    printed = answer("What do sources correct").split()
    assert printed[:5] == ["field", "affected", "aliases", "cvss", "references"]
    for source, of_source in files.items():
        _, aliases, _, references = map(int, printed[printed.index(source) + 1 :][:4])
        assert aliases == records_that_changed(of_source, aliases_of)
        assert references == records_that_changed(
            of_source, lambda record: (link["url"].rstrip("/") for link in record.get("references") or ())
        )
