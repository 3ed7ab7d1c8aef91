"""Everything that streamnb raises on purpose. Each message names the cause and the way out."""


class StreamNBError(Exception):
    """The base of all streamnb errors."""


class InvalidRow(StreamNBError, ValueError):
    """A row, label, weight or message was refused, and nothing changed."""

    def __init__(self, reason: str, row: int | None = None) -> None:
        super().__init__(reason if row is None else f"row {row}: {reason}")
        self.reason, self.row = reason, row


class NeverLearned(InvalidRow):
    """A row cannot be unlearned. `feature` shows it, unless it is the class that does."""

    def __init__(self, reason: str, feature: str = "") -> None:
        super().__init__(reason)
        self.feature = feature


class InvalidConfig(StreamNBError, ValueError):
    """A setting is wrong, or does not fit the model that it was given to."""


class InvalidSnapshot(StreamNBError, ValueError):
    """A snapshot is truncated, altered, foreign or of a newer format."""


class NewerSnapshot(InvalidSnapshot):
    """A later release wrote the snapshot."""


class InvalidFile(StreamNBError, ValueError):
    """A data file cannot be read without guessing."""


class RedisUnavailable(StreamNBError, ConnectionError):
    """Redis cannot be reached or cannot take the command now. Trying again may help."""


class Stale(RedisUnavailable):
    """A mirror has been out of touch with the log for longer than its `max_lag`."""


class RedisRefused(StreamNBError):
    """Redis refused a command or is set up unsafely. Trying again will not help."""


class NoWorker(StreamNBError, TimeoutError):
    """No worker answered in time."""


class RequestFailed(StreamNBError):
    """A worker answered with an error."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code
