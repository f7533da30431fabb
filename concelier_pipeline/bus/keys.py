"""Generates and loads Ed25519 keys as PEM files."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from securesystemslib.signer import CryptoSigner, SSlibKey  # type: ignore[attr-defined]

from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import ConcelierError

_UNUSABLE = (ValueError, TypeError, UnsupportedAlgorithm)


def public_path(private: Path) -> Path:
    return private.with_name(f"{private.name}.pub")


def generate_keys(private: Path) -> str:
    """Writes a private key that only its owner can read, and the public key beside it. Returns the key's id."""
    for file in (private, public_path(private)):
        if os.path.lexists(file):
            raise ConcelierError(f"{file} exists, and a key is never overwritten. Name another file.")
    key = Ed25519PrivateKey.generate()
    signer = CryptoSigner(key)
    private.parent.mkdir(parents=True, exist_ok=True)
    with open(private, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as secret:
        secret.write(signer.private_bytes)
    with public_path(private).open("xb") as public:
        spelling = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        public.write(key.public_key().public_bytes(*spelling))
    return signer.public_key.keyid


def load_signer(file: Path) -> CryptoSigner:
    # No message names the file, because people sometimes put the key itself where its path belongs.
    try:
        key = serialization.load_pem_private_key(decode_text(file.read_bytes()).encode(), None)
    except OSError as error:
        raise ConcelierError(f"cannot be read as a file ({error.strerror})") from None
    except _UNUSABLE:
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise ConcelierError("is not an Ed25519 private key in PEM without a passphrase")
    return CryptoSigner(key)


def load_public_key(file: Path) -> SSlibKey:
    try:
        key = serialization.load_pem_public_key(decode_text(file.read_bytes()).encode())
    except _UNUSABLE:
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise ConcelierError(f"{file} is not an Ed25519 public key in PEM")
    return SSlibKey.from_crypto(key)
