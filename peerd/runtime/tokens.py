"""The token that a sender shows. No message here quotes it."""

from pathlib import Path

from peerd.errors import ConfigError
from peerd.limits import MAX_TOKEN_CHARS


def read_token(path: str | Path) -> str:
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig", errors="replace") as file:
            return check_token(file.read(2 * MAX_TOKEN_CHARS), f"the token in {path}")
    except OSError as error:
        raise ConfigError(f"cannot read the token in {path}: {error.strerror}") from error


def check_token(text: str, subject: str = "the token") -> str:
    token = text.strip()
    if not (0 < len(token) <= MAX_TOKEN_CHARS and token.isascii() and token.isprintable()):
        raise ConfigError(f"{subject} must be one line of 1 to {MAX_TOKEN_CHARS} printable ASCII characters")
    return token
