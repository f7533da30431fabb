"""Creates the sign-in link that a server prints at its start when the home has no token.

The link's secret gives the rights of the account that started the server, and is valid until that server stops. It is
never written to the home. Its hash reaches the server's worker processes through the environment.
"""

import os
from pathlib import Path

from concelier_pipeline.web.access.token_file import TokenFile, hash_of_secret, new_secret

SIGN_IN_PATH = "/sign-in"
_HASH_VARIABLE = "CONCELIER_SIGN_IN_SHA256"


def create_sign_in_secret(home: Path) -> str | None:
    """Returns a secret that this process and its children will accept.

    Returns None if the home has a token, or if the parent process has made the secret, as `concelier ui` does.
    """
    if TokenFile(home).tokens() or sign_in_secret_hash():
        return None
    secret = new_secret()
    os.environ[_HASH_VARIABLE] = hash_of_secret(secret)
    return secret


def sign_in_secret_hash() -> str | None:
    return os.environ.get(_HASH_VARIABLE)


def sign_in_link(server_url: str, secret: str | None) -> str | None:
    return f"{server_url}{SIGN_IN_PATH}?token={secret}" if secret else None


def sign_in_instructions(link: str) -> list[str]:
    return [
        "To decide, or to see and change watches, sign in with this link. Keep it secret. It ends with this server.",
        f"  {link}",
    ]
