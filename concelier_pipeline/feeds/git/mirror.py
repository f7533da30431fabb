"""Keeps a bare copy of one branch in the home folder, and asks git about it.

Only git's plumbing commands read the copy, because a user's git settings do not change their output.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from concelier_pipeline.feeds.git.databases import PUBLIC_DATABASES, RepositoryAddress
from concelier_pipeline.feeds.live.errors import FeedError
from concelier_pipeline.model.text import shortened

_TIP = "refs/heads/tip"
_SETTINGS = {
    # Git may use only the protocols listed here, because its other protocols can run any program.
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_TERMINAL_PROMPT": "0",
    # A download that stalls for two minutes fails.
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
# Inside a git hook, these variables point at the user's own repository.
_OF_ANOTHER_REPOSITORY = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|\w*OBJECT_DIRECTOR\w+)")
_MOST_QUOTED = 300


class Tip(NamedTuple):
    """Names the newest commit of the branch that was fetched, and the folder in it that holds the advisories."""

    commit: str
    folder: str


class FileVersion(NamedTuple):
    """Describes a file as one commit left it."""

    commit: str
    path: str
    # Git's file mode. It is 100644 or 100755 for a plain file, and 000000 for a deleted one.
    mode: str
    blob: str
    size: int = 0

    @property
    def is_deleted(self) -> bool:
        return self.mode == "000000"

    @property
    def is_plain(self) -> bool:
        return self.mode.startswith("100")


class BareCopy(NamedTuple):
    path: Path

    def fetch(self, name: str, address: RepositoryAddress) -> Tip:
        """Brings the copy up to date.

        A public database's branch and folder are used if the repository has them. For example, `rustsec=PATH` reads
        the branch `osv` of a clone, and the default branch of a bundle that has no such branch.
        """
        public = PUBLIC_DATABASES.get(name, RepositoryAddress(""))
        url = local_path(address.url) or address.url
        if local_path(address.url) and not Path(url).exists():
            raise FeedError(f"no such file or folder: {url}")
        self.path.mkdir(parents=True, exist_ok=True)
        self._git("init", "--quiet", "--bare", "--template=")
        for lock in self.path.glob("refs/heads/*.lock"):
            # The caller holds the feed's lock, so this lock file of git's was left by a fetch that was killed.
            lock.unlink()
        try:
            refs = [line.split("\t")[1] for line in self._ask(url, "ls-remote", "origin").splitlines()]
            ref = _chosen_ref(refs, address.branch, public.branch)
            self._ask(url, "fetch", "--quiet", "--no-tags", "--update-shallow", "origin", f"+{ref}:{_TIP}")
        except FeedError as error:
            raise FeedError(_without_credentials(str(error), url)) from None
        commit = self._git("rev-parse", _TIP).decode().strip()
        if address.folder and not self._has_ever_had(commit, address.folder):
            raise FeedError(f"the branch has no folder {address.folder!r}")
        has_public_folder = public.folder and self._has_ever_had(commit, public.folder)
        return Tip(commit, address.folder or (public.folder if has_public_folder else ""))

    @property
    def is_shallow(self) -> bool:
        return (self.path / "shallow").exists()

    def _has_ever_had(self, commit: str, folder: str) -> bool:
        return bool(self._git("rev-list", "--first-parent", "-1", commit, "--", folder))

    def descends_from(self, commit: str, ancestor: str) -> bool:
        """Tells whether `ancestor` is `commit` or lies before it. It is False if the copy lacks either commit."""
        try:
            self._git("merge-base", "--is-ancestor", ancestor, commit)
        except FeedError:
            return False
        return True

    def commits(self, tip: str, after: str = "") -> list[tuple[str, int]]:
        """Returns the branch's own commits after a commit, oldest first, each with its committer's Unix time."""
        span = f"{after}..{tip}" if after else tip
        lines = self._git("rev-list", "--first-parent", "--reverse", "--timestamp", span).decode().splitlines()
        commits = [(commit, int(seconds)) for seconds, commit in map(str.split, lines)]
        if not after:
            return commits
        # A merge can make `after` a second parent. The first parents before that merge lack its changes.
        descendants = set(self._git("rev-list", "--ancestry-path", span).decode().split())
        return [entry for entry in commits if entry[0] in descendants]

    def files(self, commit: str, folder: str) -> list[FileVersion]:
        """Returns every file that a commit has in the folder."""
        entries = self._git("ls-tree", "-r", "-z", commit, "--", *filter(None, [folder])).split(b"\0")[:-1]
        described = (re.split("[ \t]", entry.decode(errors="backslashreplace"), maxsplit=3) for entry in entries)
        return self._with_sizes([FileVersion(commit, path, mode, blob) for mode, _, blob, path in described])

    def changes(self, commits: Sequence[str], before: str, folder: str) -> list[FileVersion]:
        """Returns the files that each commit changed. The first commit is compared with `before`."""
        pairs = "".join(f"{commit} {parent}\n" for commit, parent in zip(commits, [before, *commits], strict=False))
        options = ("--stdin", "-r", "-z", "--no-renames", "--", *filter(None, [folder]))
        fields = iter(self._git("diff-tree", *options, given=pairs).decode(errors="backslashreplace").split("\0")[:-1])
        versions, commit = [], ""
        for field in fields:
            if field.startswith(":"):
                _, mode, _, blob, _ = field.split()
                versions.append(FileVersion(commit, next(fields), mode, blob))
            else:
                commit = field
        return self._with_sizes(versions)

    def _with_sizes(self, versions: list[FileVersion]) -> list[FileVersion]:
        blobs = "".join(f"{version.blob}\n" for version in versions if version.is_plain)
        lines = self._git("cat-file", "--batch-check=%(objectname) %(objectsize)", given=blobs).decode().splitlines()
        sizes = {blob: int(size) for blob, size in map(str.split, lines) if size.isdigit()}
        return [version._replace(size=sizes.get(version.blob, 0)) for version in versions]

    def contents(self, blobs: Sequence[str]) -> Iterator[bytes]:
        output = self._git("cat-file", "--batch=%(objectsize)", given="".join(f"{blob}\n" for blob in blobs))
        end = -1
        for _ in blobs:
            start = output.index(b"\n", end + 1) + 1
            if not (size := output[end + 1 : start - 1]).isdigit():
                raise FeedError(f"the copy of the repository is damaged. Delete {self.path}, and run again")
            end = start + int(size)
            yield output[start:end]

    def _ask(self, url: str, *arguments: str) -> str:
        """Runs a command on the remote `origin`.

        Its URL is not an argument, since other users can list a process's arguments.
        """
        number = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        remote = {
            "GIT_CONFIG_COUNT": str(number + 1),
            f"GIT_CONFIG_KEY_{number}": "remote.origin.url",
            f"GIT_CONFIG_VALUE_{number}": url,
        }
        return self._git(*arguments, settings=remote).decode(errors="replace")

    def _git(self, *arguments: str, given: str = "", settings: Mapping[str, str] = {}) -> bytes:
        inherited = {name: value for name, value in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(name)}
        command = ["git", f"--git-dir={self.path}", "-c", "gc.autoDetach=false", *arguments]
        try:
            done = subprocess.run(
                command, input=given.encode(), capture_output=True, env=inherited | _SETTINGS | dict(settings)
            )
        except FileNotFoundError:
            raise FeedError("git is not installed. Reading a repository needs git 2.31 or later") from None
        if done.returncode:
            raise FeedError(f"git {arguments[0]}: {' '.join(done.stderr.decode(errors='replace').split())}")
        return done.stdout


def local_path(url: str) -> str | None:
    return unquote(url.removeprefix("file://")) if url.startswith("file://") else None


def _chosen_ref(refs: list[str], asked: str, usual: str) -> str:
    branches = [ref for ref in refs if ref.startswith("refs/heads/")]
    # A clone has most branches only as `refs/remotes/origin/...`.
    named = [f"{prefix}{asked or usual}" for prefix in ("refs/heads/", "refs/remotes/origin/")]
    default = [] if asked else ["HEAD", *(branches if len(branches) == 1 else ())]
    if found := next((ref for ref in (*named, *default) if ref in refs), None):
        return found
    names = ", ".join(branch.removeprefix("refs/heads/") for branch in branches[:10]) or "none"
    lack = f"no branch {asked!r}" if asked else "no default branch, so add #BRANCH to its address"
    raise FeedError(f"the repository has {lack}. Its branches: {names}")


def _without_credentials(message: str, url: str) -> str:
    if not url.startswith("/"):
        parts = urlsplit(url)
        # Some servers take their token in the path.
        secrets = [parts.password, parts.query, *(part for part in url.split("/") if len(part) >= 24)]
        secrets += [parts.username] if parts.scheme.startswith("http") else []
        for secret in filter(None, secrets):
            message = message.replace(secret, "***").replace(unquote(secret), "***")
    return shortened(message, _MOST_QUOTED)
