"""What is in a text besides its words: HTML, character references, and the hosts of links."""

import html
import re
from collections.abc import Iterator

# Only well-known tags, as plain mails have angle brackets too: "Jo <jo@example.com> wrote".
_HTML = re.compile(
    r"</(?:html|body|div|p|a|b|i|u|em|strong|span|font|td|li|h[1-6]|pre|code|blockquote)\s*>"
    r"|<(?:html|body|div|p|br|hr|img)(?:\s[^<>]*)?/?>",
    re.IGNORECASE,
)
_UNSEEN_TAGS = "script", "style", "template"
_TAGS_WITHIN_WORDS = "a", "b", "i", "u", "s", "em", "strong", "span", "font", "small", "big", "wbr"
_REFERENCE = re.compile(r"&(?:[A-Za-z]\w{1,31}|#\d{1,7}|#[Xx][0-9A-Fa-f]{1,6});")
_HOST = re.compile(
    r"[:w@]"  # Starting with a set makes the search several times as fast.
    r"(?:(?<=:)//(?:[^\s/@]{1,200}@)?(?:www\.)?|(?<=\bw)ww\.|(?<=\w@))"
    r"((?:[\w-]{1,63}\.){1,8}(?:xn--[a-z0-9-]{1,59}|[a-z]{2,24}|[^\W\d_]{2,24})"
    r"|(?:\d{1,3}\.){3}\d{1,3})"
)


def hosts_in(lowered: str) -> Iterator[tuple[int, str]]:
    """The host of each URL and address in a text of lower case, after a place just before it.

    >>> list(hosts_in("jo@example.org or https://www.example.com/help"))
    [(2, 'example.org'), (23, 'example.com')]
    """
    may_have_one = "@" in lowered or "://" in lowered or "www." in lowered
    if may_have_one:
        for match in _HOST.finditer(lowered):
            yield match.start(), match[1]


def as_shown(text: str) -> tuple[str, list[str]]:
    """The text as a browser would show it, and where its links lead.

    >>> as_shown("Q&amp;A")
    ('Q&A', [])
    """
    if "<" in text and _HTML.search(text):
        return _read_html(text)
    if "&" in text:
        text = _REFERENCE.sub(lambda match: html.unescape(match[0]), text)
    return text, []


def _read_html(text: str) -> tuple[str, list[str]]:
    from lxml import etree

    # Even so it stops 2,048 tags deep, which bounds the time that unmatched tags can take.
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    root = etree.fromstring(text.encode(errors="replace"), parser)
    if root is None:  # It was all in a comment.
        return "", []
    pieces: list[str] = []
    links: list[str] = []
    for part in (root, *root.itersiblings()):  # A footer may follow </html>.
        links += (link.get("href", "") for link in part.iter("a"))
        etree.strip_elements(part, *_UNSEEN_TAGS, with_tail=False)
        etree.strip_tags(part, *_TAGS_WITHIN_WORDS)
        pieces += part.itertext()
    return " ".join(pieces), links
