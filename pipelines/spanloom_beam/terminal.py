"""Printing: other people's text made safe, and messages that cannot fail a run."""

import os
import re
import sys
import threading
import unicodedata
from typing import Any

_UNUSUAL = re.compile(r"[^ -~]")
_HIDDEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}  # Controls, format marks (bidi among them), surrogates and line breaks.
_JOINERS = "\u200c\u200d"  # Format marks too, but Persian, Indic scripts and emoji are spelled with them.
_BARS_LOCK = threading.RLock()


def plain(text: str, *, keep_newlines: bool = False) -> str:
    r"""`text` with whatever a terminal would obey or hide written as an escape, such as `\x1b` or `\u202e`.

    Args:
        keep_newlines: Leave line feeds and tabs as they are, for text that is shown as a block.
    """
    kept = _JOINERS + "\n\t" if keep_newlines else _JOINERS

    def visible(match: re.Match[str]) -> str:
        character = match[0]
        if character in kept or unicodedata.category(character) not in _HIDDEN:
            return character
        return character.encode("unicode_escape").decode()

    return text if text.isprintable() else _UNUSUAL.sub(visible, text)


def tell(text: str, *, to_stderr: bool = False) -> None:
    """Print a message about a run. If the stream is closed or full, the message is lost and the run goes on."""
    stream = sys.stderr if to_stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError:
        discard(stream.fileno())  # The text stays in the buffer, where it would fail every later flush.


def progress_bar(stage: str, *, total: int | None, unit: str, unit_scale: bool = False) -> Any:
    from tqdm import tqdm

    # Its own lock is a semaphore, whose tracker process would report a leak on the terminal after the command exits.
    tqdm.set_lock(_BARS_LOCK)
    return tqdm(desc=stage, total=total, unit=unit, unit_scale=unit_scale, leave=False)


def discard(descriptor: int) -> None:
    """Point a file descriptor, open or not, at the null device."""
    if (null := os.open(os.devnull, os.O_RDWR)) != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
