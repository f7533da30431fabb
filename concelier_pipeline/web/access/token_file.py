"""Creates, stores and revokes bearer tokens. The home keeps only the hashes of their secrets."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json, decode_text, sha256_hex
from concelier_pipeline.model.errors import ConcelierError, NotFoundError
from concelier_pipeline.model.files import atomic_write, make_home
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.model.times import now

TOKENS_FILE = "tokens.json"
# The prefix lets secret scanners and people recognise a leaked token.
_PREFIX = "concelier_"


class Token(Struct, frozen=True, rename="camel"):
    id: str
    name: str
    tenants: tuple[str, ...]
    created_at: str
    # The secret has 256 random bits and cannot be guessed, so it needs no slow password hash.
    sha256: str
    # Whether the token may also make decisions and change watches. Its name is recorded as their author.
    may_write: bool = False


def new_secret() -> str:
    return _PREFIX + secrets.token_urlsafe(32)


def hash_of_secret(secret: str) -> str:
    return sha256_hex(secret.encode())


class TokenFile:
    def __init__(self, home: Path) -> None:
        self.path = home / TOKENS_FILE
        self._version: tuple[int, ...] = ()
        self._by_hash: dict[str, Token] = {}

    def by_hash(self) -> dict[str, Token] | None:
        """Returns the tokens by the hashes of their secrets, reading the file again if it has changed.

        Returns None if there is no token file, and an empty dict if every token has been revoked.
        """
        try:
            status = self.path.stat()
            version = (status.st_ino, status.st_ctime_ns, status.st_size)
            if version != self._version:
                tokens = msgspec.json.decode(decode_text(self.path.read_bytes()), type=list[Token])
                self._by_hash, self._version = {token.sha256: token for token in tokens}, version
        except FileNotFoundError:
            return None
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise ConcelierError(f"{self.path} cannot be read: {error}. Mend it, or delete it and all tokens") from None
        return self._by_hash

    def tokens(self) -> list[Token]:
        return list((self.by_hash() or {}).values())

    def create(self, tenants: list[str], name: str, may_write: bool = False) -> tuple[Token, str]:
        """Creates a token, and returns its record and its secret."""
        secret = new_secret()
        allowed = tuple(sorted({checked_slug(tenant, "tenant") for tenant in tenants}))
        token = Token(secrets.token_hex(6), name, allowed, now(), hash_of_secret(secret), may_write)
        with self._editing() as tokens:
            tokens.append(token)
        return token, secret

    def revoke(self, token_id: str, tenant: str | None = None) -> Token:
        with self._editing() as tokens:
            for token in tokens:
                if token.id == token_id and tenant in (None, *token.tenants):
                    tokens.remove(token)
                    return token
            # The message leaves out the id, in case the user passed the secret by mistake.
            raise NotFoundError("no token has that id; `concelier token list` shows the ids")

    def forget_tenant(self, tenant: str) -> bool:
        """Removes a tenant from every token, and revokes the tokens that had no other tenant.

        Tells whether any token had the tenant.
        """
        if not any(tenant in token.tenants for token in self.tokens()):
            return False
        with self._editing() as tokens:
            narrowed = [replace(token, tenants=tuple(sorted(set(token.tenants) - {tenant}))) for token in tokens]
            tokens[:] = [token for token in narrowed if token.tenants]
        return True

    @contextmanager
    def _editing(self) -> Iterator[list[Token]]:
        from filelock import FileLock

        make_home(self.path.parent)
        with FileLock(self.path.with_suffix(".lock")):
            tokens = self.tokens()
            yield tokens
            with atomic_write(self.path, mode=0o600) as file:
                file.write(msgspec.json.format(canonical_json(tokens)) + b"\n")
