"""Faults of peerd's own while it reads. Each costs one connection or one message, and the peer carries on."""

import traceback

from peerd.runtime.logs import log


class Faults:
    def __init__(self) -> None:
        self._logged: set[tuple[str, int]] = set()

    def note(self, error: Exception) -> str:
        """What to tell the sender. The log has each place in the code once, since the same bytes may keep coming."""
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        if (place := (frame.f_code.co_filename, line)) not in self._logged:
            self._logged.add(place)
            log.error("a fault in peerd while it read points", exc_info=error)
        return f"a fault in peerd ({type(error).__name__}) stopped the reading; the peer's log has more"
