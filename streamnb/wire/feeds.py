"""The one record of a fed file: which of its rows were learned, and which were taken back.

A feed always starts at the file's first row, and leaves all rows up to some point in one state. So
the record is a short list of stretches, of which the first is the latest feed's.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

_ENDLESS = 2**62
"""The end of a stretch that stands for all further rows."""


class Stretch(NamedTuple):
    """A file's rows from the end of the stretch before up to `end`."""

    end: int
    digest: str
    """Of all rows up to the end, so that a file that has grown can be told from an edited one."""
    is_taken_back: bool = False


class FeedProgress(NamedTuple):
    """A file's record. Each of its batches carries the record as it is after that batch.

    The first stretch is spelled out in `rows`, `digest` and `is_taken_back`, as it is stored so.
    """

    run: int = 0
    """Goes up each time that the file is fed again on purpose."""
    rows: int = 0
    digest: str = ""
    is_taken_back: bool = False
    further: tuple[Stretch, ...] = ()

    @property
    def first(self) -> Stretch:
        """The rows of the latest feed."""
        return Stretch(self.rows, self.digest, self.is_taken_back)

    def stretches(self, is_taken_back: bool) -> Iterator[tuple[range, str]]:
        """The rows that are in that state, in order, each stretch with its digest."""
        start = 0
        for each in (self.first, *self.further):
            if each.is_taken_back == is_taken_back and each.end > start:
                yield range(start, each.end), each.digest
            start = each.end

    def has(self, is_taken_back: bool) -> bool:
        """Whether a feed has left any row in that state."""
        return any(rows.stop != _ENDLESS for rows, _ in self.stretches(is_taken_back))

    def to_do(self, rows: range, is_taken_back: bool) -> list[range]:
        """Those of the rows that are not yet in that state."""
        left = []
        start = rows.start
        for done, _ in self.stretches(is_taken_back):
            left.append(range(start, min(done.start, rows.stop)))
            start = max(start, done.stop)
        left.append(range(start, rows.stop))
        return [each for each in left if each]

    def reaching(self, stretch: Stretch) -> Self:
        """The record once a feed has come to the end of that stretch."""
        earlier = self.first, *self.further
        further = tuple(each for each in earlier if each.end > stretch.end)
        return type(self)(self.run, *stretch, further)

    def without_unfed_rows(self) -> Self:
        """The record with the rows past a fed file's end marked as not in the model."""
        last = (self.first, *self.further)[-1]
        if last.end == _ENDLESS or not self.has(is_taken_back=False):
            return self
        return self._replace(further=(*self.further, Stretch(_ENDLESS, "", is_taken_back=True)))

    def __str__(self) -> str:
        """The run, and each stretch's end and digest. One that is taken back ends below 0."""
        words = [str(self.run)]
        for each in (self.first, *self.further):
            words += [str(-each.end if each.is_taken_back else each.end), each.digest]
        return " ".join(words)

    @classmethod
    def parse(cls, text: bytes | None) -> Self:
        """Read what `str` wrote. Nothing means that no row has been fed."""
        if not text:
            return cls()
        run, *words = text.decode().split(" ")
        pairs = zip(map(int, words[::2]), words[1::2], strict=True)
        first, *further = (Stretch(abs(end), digest, end < 0) for end, digest in pairs)
        return cls(int(run), *first, tuple(further))
