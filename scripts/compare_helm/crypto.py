"""Asks openssl about certificates and keys, and the C library about salted hashes."""

import ctypes
import ctypes.util
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from .cluster import Failure


def openssl(text: str, *arguments: str) -> str | None:
    done = subprocess.run(["openssl", *arguments], input=text, capture_output=True, text=True, check=False)
    return done.stdout if done.returncode == 0 else None


def is_certificate(text: str) -> bool:
    return text.startswith("-----BEGIN CERTIFICATE-----")


def is_key(text: str) -> bool:
    return re.match(r"-----BEGIN [A-Z ]*PRIVATE KEY-----", text) is not None


@cache
def description(certificate: str) -> str:
    """Whom a certificate is for, from whom, and for what."""
    extensions = "subjectAltName,basicConstraints,keyUsage,extendedKeyUsage"
    said = openssl(certificate, "x509", "-noout", "-subject", "-issuer", "-ext", extensions)
    return " ".join((said or "no certificate").replace("X509v3 ", "").split())


@cache
def public_key(text: str) -> str | None:
    return openssl(text, "x509", "-noout", "-pubkey") if is_certificate(text) else openssl(text, "pkey", "-pubout")


@cache
def is_signed_by(certificate: str, authority: str) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "authority.pem")
        file.write_text(authority + "\n")
        return openssl(certificate + "\n", "verify", "-no-CApath", "-CAfile", str(file)) is not None


@cache
def is_hash_of(hashed: str, password: str) -> bool:
    crypt = ctypes.CDLL(ctypes.util.find_library("crypt")).crypt
    crypt.restype = ctypes.c_char_p
    again = crypt(password.encode(errors="surrogateescape"), hashed.encode()) or b""
    if not again.startswith(b"$2"):
        raise Failure("this system's crypt(3) knows no bcrypt; install libxcrypt")
    return again == hashed.encode()
