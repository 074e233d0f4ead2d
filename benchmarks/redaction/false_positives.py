"""Count the lines of published source code that redaction changes.

    python benchmarks/redaction/false_positives.py .venv/lib "$(npm root -g)" --list changed.txt

Published code holds next to no live credentials, so every change to a credential counts as a false positive, although
many are made-up secrets in tests and docs. Addresses and numbers are counted apart: authors' addresses are real.
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from spanloom import Losses
from spanloom.redaction import Redactor

LANGUAGES = {".py": "Python", ".js": "JavaScript", ".mjs": "JavaScript", ".cjs": "JavaScript", ".ts": "JavaScript"}
MARKER = re.compile(r"\[REDACTED:(\w+)\]")


def sources(folders: list[Path], every: int) -> Iterator[tuple[Path, str]]:
    """Each distinct file once."""
    seen = set()
    paths = sorted(path for folder in folders for path in folder.rglob("*") if path.suffix in LANGUAGES)
    for path in filter(Path.is_file, paths[::every]):
        data = path.read_bytes()
        if (digest := sha256(data).digest()) not in seen:
            seen.add(digest)
            yield path, data.decode(errors="replace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, help="folders of Python, JavaScript or TypeScript")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth file")
    parser.add_argument("--list", type=Path, help="write each changed line to this file")
    args = parser.parse_args()
    redactor, listing = Redactor(), []
    counts: dict[str, Counter[str]] = {language: Counter() for language in LANGUAGES.values()}
    seconds = 0.0
    for path, text in sources(args.folders, args.every):
        count = counts[LANGUAGES[path.suffix]]
        count.update(files=1, lines=text.count("\n"), bytes=len(text))
        started = time.process_time()
        redacted = redactor.text(text, Losses())
        seconds += time.process_time() - started
        if redacted is not text:
            before, after = text.split("\n"), redacted.split("\n")
            unchanged = set(before)
            for number, line in enumerate(after):
                if line not in unchanged and (marker := MARKER.search(line)):
                    count.update(set(MARKER.findall(line)))
                    shown = before[number] if len(before) == len(after) else line
                    listing.append(f"{marker[1]}\t{path.name}\t{shown[max(0, marker.start() - 50) :][:120].strip()}\n")
    for language, count in counts.items():
        credentials = count["api_key"] + count["token"] + count["password"]
        print(f"{language}: {dict(count)}")
        print(f"  {credentials * 100_000 / max(count['lines'], 1):.1f} credentials in 100,000 lines")
    print(f"{sum(count['bytes'] for count in counts.values()) / seconds / 1e6:.1f} MB a second of CPU")
    if args.list:
        args.list.write_text("".join(listing))


if __name__ == "__main__":
    main()
