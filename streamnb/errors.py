"""Everything that streamnb raises on purpose. Each message names the cause and the way out."""


class StreamNBError(Exception):
    """The base of all streamnb errors. Catch it to handle any of them.

    Where a built-in error fits, such as `ValueError` or `TimeoutError`, a subclass is that too.
    """


class InvalidRow(StreamNBError, ValueError):
    """A row, label, weight or message was refused, and nothing changed.

    Parameters
    ----------
    reason
        What is wrong, and the way out. It is kept as the attribute `reason`.
    row
        In a batch, the number of the refused row, from 0, and otherwise None. It is kept as the
        attribute `row`, and starts the message.

    Examples
    --------
    >>> from streamnb import NaiveBayes
    >>> try:
    ...     model = NaiveBayes({"amount": "continuous"})
    ...     model.learn_many([{"amount": 1.5}, {"amount": "much"}], ["a", "b"])
    ... except InvalidRow as error:
    ...     print(error.row, error.reason)
    1 feature 'amount' is continuous but got 'much'; send a number or leave it out
    """

    def __init__(self, reason: str, row: int | None = None) -> None:
        super().__init__(reason if row is None else f"row {row}: {reason}")
        self.reason = reason
        self.row = row


class NeverLearned(InvalidRow):
    """A row cannot be unlearned, as the model's statistics show that it was not learned.

    Parameters
    ----------
    reason
        What shows it. It is kept as the attribute `reason`.
    feature
        The feature that never had the row's value in that class, or "" if it is the class that
        lacks the weight. It is kept as the attribute `feature`.

    Examples
    --------
    >>> from streamnb import NaiveBayes
    >>> model = NaiveBayes()
    >>> model.learn_one({"country": "NO"}, "legit")
    >>> try:
    ...     model.unlearn_one({"country": "SE"}, "legit")
    ... except NeverLearned as error:
    ...     print(error.feature)
    country
    """

    def __init__(self, reason: str, feature: str = "") -> None:
        super().__init__(reason)
        self.feature = feature


class InvalidConfig(StreamNBError, ValueError):
    """A setting is wrong, or does not fit the model that it was given to.

    Examples
    --------
    >>> from streamnb import NaiveBayes
    >>> NaiveBayes(alpha=-1)
    Traceback (most recent call last):
    streamnb.errors.InvalidConfig: bad setting: 'alpha': Input should be greater than or equal to 0
    """


class InvalidSnapshot(StreamNBError, ValueError):
    """A snapshot is truncated, altered, foreign or of a newer format.

    Examples
    --------
    >>> from streamnb import NaiveBayes
    >>> NaiveBayes.from_bytes(b"something else")
    Traceback (most recent call last):
    streamnb.errors.InvalidSnapshot: this is not a streamnb snapshot
    """


class NewerSnapshot(InvalidSnapshot):
    """A later release wrote the snapshot. Upgrade streamnb to open it."""


class InvalidFile(StreamNBError, ValueError):
    """A data file cannot be read without guessing."""


class RedisUnavailable(StreamNBError, ConnectionError):
    """Redis cannot be reached or cannot take the command now. Trying again may help."""


class Stale(RedisUnavailable):
    """A mirror has been out of touch with the log for longer than its `max_lag`.

    It is a `RedisUnavailable`, so one handler serves a client and a mirror.
    """


class RedisRefused(StreamNBError):
    """Redis refused a command or is set up unsafely. Trying again will not help.

    The usual cause is a wrong password, permission or certificate.
    """


class NoWorker(StreamNBError, TimeoutError):
    """No worker answered in time. None may be running for the model, or all may be busy."""


class RequestFailed(StreamNBError):
    """A worker answered with an error, or a mirror cannot answer.

    Parameters
    ----------
    message
        What went wrong.
    code
        The `code` of the worker's error reply, for a program to tell errors apart. It is kept as
        the attribute `code`.
    """

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code
