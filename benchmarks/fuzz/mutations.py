"""Real producers' traces, and seeded ways to damage a JSON value."""

import json
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tests.producers.scoring import capture_of, read_archive

TESTS = Path(__file__).parents[2] / "tests"
_LONG = "<<a number of 5,000 digits>>"
_DEEP = re.compile(r'"<<(\d+) levels of (\w*)>>"')
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 1.5, 2.0, 2**62, 2**63, -(2**63) - 1, 2**70, 10**400, _LONG),
    *(1e308, -1e308, 5e-324, float("nan"), float("inf")),
    *("", " ", "\ud800", "a\udfffb", "\0", "[", '{"', "error", "null", "7", "²", "9" * 5000, "1e999", "NaN"),
    *('"\\ud800"', '{"a": NaN}', "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "data:;base64,"),
    *([], {}, [[]], [{}], [None], [1], ["x"], {"0": None}, {"0": "x"}, {"\ud800": 1}, {"type": []}, {"type": {}}),
    *(f"<<{depth} levels of {key}>>" for depth, key in [(150, ""), (240, "content"), (400, ""), (700, "0")]),
    *(f"<<30000 levels of {key}>>" for key in ("", "content")),
]
"""A text in `<< >>` stands for a value that the `json` module cannot handle. `as_text` and `as_value` put it in."""


def captured_traces(folders: list[str]) -> Iterator[list[dict]]:
    """The spans of each trace in the tests' captures, and in the `spans/*.jsonl` under each folder."""
    captures = [files for path in sorted(TESTS.glob("producers/*.tar.xz")) for files in read_archive(path).values()]
    for spans in (spans for each in folders for spans in Path(each).rglob("spans")):
        captures.append({f"spans/{path.name}": path.read_bytes() for path in spans.glob("*.jsonl")})
    for files in captures:
        lines = {name: data for name, data in files.items() if name.endswith(".jsonl")}
        yield from capture_of(lines | {"expected.jsonl": b""}).traces.values()


def as_text(value: object) -> str:
    def nest(found: re.Match) -> str:
        opening, closing = (f'{{"{found[2]}":', "}") if found[2] else "[]"
        return f"{opening * int(found[1])}1{closing * int(found[1])}"

    return _DEEP.sub(nest, json.dumps(value)).replace(f'"{_LONG}"', "9" * 5000)


def as_value(value: object) -> object:
    """A copy, as `as_text` would parse if parsers had no limits."""
    if type(value) is dict:
        return {key: as_value(inner) for key, inner in value.items()}
    if type(value) is list:
        return list(map(as_value, value))
    if type(value) is str and value[:2] == "<<" and (found := _DEEP.fullmatch(f'"{value}"')):
        value = 1
        for _ in range(int(found[1])):
            value = {found[2]: value} if found[2] else [value]
    return 10**5000 - 1 if value == _LONG else value


def change_value(value: object, rng: random.Random) -> object:
    """Move, replace or drop one value, perhaps inside JSON text, which is where most producers keep messages."""
    holders = [[value]]
    by_name: dict[object, list[tuple]] = {}
    for holder in holders:
        for key, inner in holder.items() if type(holder) is dict else enumerate(holder):
            if type(inner) in (dict, list):
                holders.append(inner)
            name = str(holder["key"]) if key == "value" and "key" in holder else key if type(key) is str else 0
            by_name.setdefault(name, []).append((holder, key))
    groups = list(by_name.values())  # So that a field of one span is changed as often as a field of all.
    texts = [(at, key) for group in groups for at, key in group if type(at[key]) is str and at[key][:2] in ("[{", '{"')]
    if texts and rng.random() < 0.5:
        holder, key = rng.choice(texts)
        text = holder[key]
        with suppress(ValueError):
            if "]" * 100 not in text and "}" * 100 not in text:
                holder[key] = as_text(change_value(json.loads(text), rng))
                return holders[0][0]
    group, (other, other_key) = rng.choice(groups), rng.choice(rng.choice(groups))
    holder, key = rng.choice(group)
    if holder is not holders[0] and rng.random() < 0.1:
        del holder[key]
        return holders[0][0]
    moved, own, odd = json.dumps(other[other_key]), json.dumps(holder[key]), json.dumps(rng.choice(ODD_VALUES))
    cut = json.dumps(own[: rng.randint(1, len(own))])
    new = rng.choice([odd, odd, odd, odd, moved, cut, f"[{own}]", json.dumps(own)])
    if type(holder) is dict and type(other_key) is str and rng.random() < 0.15:
        holder[other_key] = json.loads(new)
    else:  # A history repeats a value, and some code is reached only if the repeats agree.
        alike = [(at, name) for at, name in group if at[name] == holder[key]] if rng.random() < 0.3 else []
        for at, name in [(holder, key), *alike]:
            at[name] = json.loads(new)
    return holders[0][0]
