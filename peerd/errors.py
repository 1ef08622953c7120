"""The errors that peerd raises on purpose. Each message names the cause and, where there is one, the remedy."""


class PeerdError(Exception):
    """The work failed. A command exits with status 1."""


class ConfigError(PeerdError, ValueError):
    """A setting or an argument is wrong. A command exits with status 2."""


class AbsentError(PeerdError):
    """What was asked for is off, or has not been made. HTTP answers 404."""


class BusyError(PeerdError):
    """The peer or the tree has no room for the work now. HTTP answers 503."""


class InputError(PeerdError, ValueError):
    """A file or a stream cannot be read as points."""


class ProtocolError(PeerdError):
    """Another peer broke the protocol. That link closes, and no other."""
