"""Makes sort keys for the version schemes that no library orders correctly.

Each function raises ValueError for text that is no version of its scheme.
"""

import re
from typing import Any

from concelier_pipeline.packages.distros.rebuilds import rebuild_of

Key = tuple[Any, ...]

_SEMVER = re.compile(r"[vV]?(\d+(?:\.\d+)*)(?:-([\w.-]+))?(?:\+([\w.-]+))?")
_GO_RELEASE = re.compile(r"go([\d.]+)(?:(beta|rc)(\d+))?")
_RUNS = re.compile(r"\d+|[a-zA-Z]+")


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if not (found := pattern.fullmatch(text)):
        raise ValueError(text)
    return found


def _numbers(dotted_text: str) -> Key:
    numbers = list(map(int, dotted_text.split(".")))
    while numbers and not numbers[-1]:
        numbers.pop()
    return tuple(numbers)


def _identifiers(text: str | None) -> Key:
    return tuple((0, int(part)) if part.isdigit() else (1, part) for part in text.split(".")) if text else ()


def semver(text: str) -> Key:
    """Orders versions as SemVer does, and also accepts `v1.2`, `17.03.0-ce` and `1.0.25.1`, as real records need.

    A vendor's rebuilds come just after the version that was rebuilt: `1.2.3`, `1.2.3-root.io.1`, `1.2.3-root.io.2`.
    """
    if ("+" in text or "root" in text or "tuxcare" in text) and (rebuild := rebuild_of(text)):
        return *semver(rebuild.upstream_version), rebuild.number
    numbers, prerelease, _ = _match(_SEMVER, text).groups()
    if prerelease and "." not in numbers:
        raise ValueError(f"{text} may be a date")
    return _numbers(numbers), not prerelease, _identifiers(prerelease)


def golang(text: str) -> Key:
    if release := _GO_RELEASE.fullmatch(text):
        text = f"{release[1]}-{release[2]}.{release[3]}" if release[2] else release[1]
    return semver(text)


def nuget(text: str) -> Key:
    return semver(text.lower())


def pub(text: str) -> Key:
    return semver(text)[:3], _identifiers(text.partition("+")[2])


def bitnami(text: str) -> Key:
    """Orders Bitnami's versions, where a number after the hyphen is the package's revision and not a pre-release."""
    version, hyphen, revision = text.rpartition("-")
    return (*semver(version), int(revision)) if hyphen and revision.isdigit() else (*semver(text), 0)


_DOTTED = re.compile(r"\d+(?:[.-]\d+)*")


def dotted(text: str) -> Key:
    """Orders the versions of Hackage and CRAN, where 1.0 comes before 1.0.0."""
    return tuple(map(int, _RUNS.findall(_match(_DOTTED, text)[0])))


_MAVEN = re.compile(r"(?=.*\d)[\w.+~-]+")
_MAVEN_TOKEN = re.compile(r"(\.?)(\d+|[^\d.-]+)(?=(\d?))")
_MAVEN_WORDS = {"alpha": -5, "beta": -4, "milestone": -3, "rc": -2, "cr": -2, "snapshot": -1, "sp": 1}
_MAVEN_LETTERS = {"a": "alpha", "b": "beta", "m": "milestone"}
_END, _OTHER_WORD, _AFTER_HYPHEN, _AFTER_DOT = 0, 2, 3, 4


def without_java_flavour(text: str) -> str:
    """Returns the version in lower case, without a suffix that only names the Java platform.

    `32.0.0-jre` and `32.0.0-android` are one release, and so are `12.4.2.jre8` and `12.4.2.jre11`.
    """
    return re.sub(r"(?<=\d)(-android|-jre|\.jre\d+)$", "", text.lower())


def maven(text: str) -> Key:
    """Orders versions as Maven has since 3.8.7, with `.rc1` read as `-rc1`. The earlier order was not transitive."""
    key: list[tuple[int, int | str]] = []
    version = _match(_MAVEN, without_java_flavour(text))[0]
    for dot, token, digit_next in _MAVEN_TOKEN.findall("." + version.replace("-.", "-0.")):
        if dot and token.isdigit():
            key.append((_AFTER_DOT, int(token)))
            continue
        _drop_zeros(key)
        word = _MAVEN_LETTERS.get(token, token) if digit_next else token
        if token.isdigit():
            key.append((_AFTER_HYPHEN, int(token)))
        elif word in _MAVEN_WORDS:
            key.append((_MAVEN_WORDS[word], 0))
        elif word not in ("ga", "final", "release"):
            key.append((_OTHER_WORD, word))
    _drop_zeros(key)
    return *key, (_END, 0)


def _drop_zeros(key: list[tuple[int, int | str]]) -> None:
    while key and key[-1] in ((_AFTER_DOT, 0), (_AFTER_HYPHEN, 0)):
        key.pop()


# A branch (`dev-main`, `2.x-dev`) has no place in the order, so this pattern refuses it.
_PHP = re.compile(r"[vV]?(?!.*\.x\b)(\d+(?:\.\d+)*)([\w.-]*)(?:\+[\w.-]+)?")
_PHP_WORDS = {"dev": -4, "a": -3, "b": -2, "rc": -1, "RC": -1, "p": 2}


def php(text: str) -> Key:
    """Orders versions as PHP's `version_compare` does, which is the order that OSV names for Packagist.

    In this order 1.0 comes before 1.0.0, and letter case counts.
    """
    numbers, rest = _match(_PHP, text).groups()
    return _php_runs(numbers + rest)


def composer(text: str) -> Key:
    """Orders versions as Composer itself does, where 1.0 equals 1.0.0."""
    numbers, rest = _match(_PHP, text.lower()).groups()
    return _numbers(numbers), _php_runs(rest)


def _php_runs(text: str) -> Key:
    def rank(word: str) -> int:
        return next((rank for start, rank in _PHP_WORDS.items() if word.startswith(start)), -5)

    return *((1, int(run)) if run.isdigit() else (rank(run), 0) for run in _RUNS.findall(text)), (_END, 0)


_APK = re.compile(r"(\d+)((?:\.\d+)*)(?:([a-z])(\d*))?((?:_[a-z]+\d*)*)(?:~[0-9a-f]+)?(?:-r(\d*))?")
_APK_SUFFIXES = {"alpha": -4, "beta": -3, "pre": -2, "rc": -1, "cvs": 1, "svn": 2, "git": 3, "hg": 4, "p": 5}
_APK_LETTER, _APK_ZERO_LED, _APK_NUMBER = 6, 7, 8


def apk(text: str) -> Key:
    first, numbers, letter, after_letter, suffixes, revision = _match(_APK, text).groups()
    key: list[Key] = [(_APK_NUMBER, int(first))]
    # After the first, a number that starts with 0 is a decimal fraction: 1.02 comes before 1.1.
    key += [(_APK_ZERO_LED, part) if part[0] == "0" else (_APK_NUMBER, int(part)) for part in _RUNS.findall(numbers)]
    if letter:
        key.append((_APK_LETTER, letter, int(after_letter or -1)))
    for suffix in suffixes.split("_")[1:]:
        word, *number = _RUNS.findall(suffix)
        if word not in _APK_SUFFIXES:
            raise ValueError(text)
        key.append((_APK_SUFFIXES[word], *map(int, number)))
    return *key, (_END, int(revision or 0))


_DEB = re.compile(r"(?:(\d+):)?(\d[A-Za-z0-9.+~-]*)")
_DEB_RUN = re.compile(r"(\D*)(\d*)")
# In dpkg's order `~` comes before the end of the text, which is "\1" here, and letters come before other characters.
_DEB_CHARACTERS = str.maketrans({"~": "\0", "+": "{", "-": "|", ".": "}"})
_DEB_END = ("\1", 0)


def deb(text: str) -> Key:
    """Orders versions as dpkg does. A key is many times quicker than a library's comparison of two versions."""
    epoch, rest = _match(_DEB, text).groups()
    upstream, _, revision = rest.rpartition("-") if "-" in rest else (rest, "", "")
    return int(epoch or 0), _deb_part(upstream), _deb_part(revision)


def _deb_part(text: str) -> Key:
    runs = _DEB_RUN.findall(text)[:-1] or [("", "")]
    return *((word.translate(_DEB_CHARACTERS) + "\1", int(number or 0)) for word, number in runs), _DEB_END


_RPM = re.compile(r"(?:(\d+):)?([\w.+~^-]*\d[\w.+~^-]*)(?<!-)")
_RPM_SEGMENT = re.compile(r"\d+|[a-zA-Z]+|[~^]")
# In RPM's order `~` comes before the end of the text, and `^` just after it. Numbers come after letters.
_TILDE, _RPM_END, _CARET, _LETTERS, _NUMBER = range(5)
_RPM_MARKS = {"~": (_TILDE,), "^": (_CARET,)}


def rpm(text: str) -> Key:
    """Orders versions as `rpmvercmp` does."""
    epoch, rest = _match(_RPM, text).groups()
    version, _, release = rest.partition("-")
    return int(epoch or 0), _rpm_part(version), _rpm_part(release)


def _rpm_part(text: str) -> Key:
    segments = _RPM_SEGMENT.findall(text)
    return *((_NUMBER, int(part)) if part.isdigit() else _RPM_MARKS.get(part, (_LETTERS, part)) for part in segments), (
        _RPM_END,
    )
