"""What a peer keeps in its state directory."""

import itertools
from pathlib import Path


def set_aside(path: Path) -> Path:
    """Renames a file that cannot be used, and overwrites no other."""
    names = (path.with_stem(f"{path.stem}.set-aside-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))
