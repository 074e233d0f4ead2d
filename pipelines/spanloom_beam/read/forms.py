"""What a file holds, told from its first bytes and its name."""

import json
import re

from spanloom.errors import Reason, Rejected
from spanloom.rows.options import Source

BOM = b"\xef\xbb\xbf"
_BLANK = BOM + b" \t\r\n"

_NAMED_LIKE_DATA = re.compile(
    r"\.((json|jsonl|ndjson)([.-][\d._T-]+)?(\.(bz2|xz|zip|br|lz4|snappy|sz|zz))?|gz|gzip|zst|zstd|binpb|pb|otlp)$",
    re.IGNORECASE,
)
_NAMED_LIKE_PROSE = re.compile(r"\.(md|rst|html?|py|ipynb|[jt]s|sh|ya?ml|toml)$", re.IGNORECASE)
_SIGN_OF_SPANS = re.compile(rb"""(?:race_?[iI][dD]|pan_?[iI][dD]|esource_?(?:[sS]pans|[lL]ogs))\\*["']\s*:""")
_SIGN_OF_ROWS = re.compile(rb'"(?:messages|items|steps)"\s*:\s*\[')
_PROTOBUF = re.compile(rb"(?:[\x00-\x09]...)?\x0a[\x80-\xff]{0,4}[\x01-\x7f][\x0a\x12\x1a\xc2].{0,400}?\x12", re.DOTALL)
_BINARY = re.compile(rb"[\x00-\x08\x10-\x19]")

_CSV_HEADER = (
    rb'(?:\xef\xbb\xbf)?(?=[^\n{]{0,2000}(?i:span[_ ]?id))(?:[\w". -]{0,80}[,;\t]){0,200}'
    rb'"?(?:\w+\.)?(?i:trace[_ ]?id)"?[,;\t\r\n]'
)
_PACKED_SPANS = rb"[\x80-\x9f\xdc-\xdf].{0,2000}?(?:[\xa7\xa8]|\x8c[\x07\x08])trace(?:_id|Id)"
_UNPACK = "; unpack it first"
_CONVERT = "; export the spans as JSON or OTLP"
_NOT_READ = {
    rb"\0{0,3}[{\[]\0": "UTF-16 or UTF-32 text with no byte order mark; save it as UTF-8",
    rb"PK\x03\x04": "a zip archive that is in a pipe or another archive, or holds ATIF" + _UNPACK,
    rb".{257}ustar[\0 ]": "a tar archive that is in another archive, or holds ATIF" + _UNPACK,
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ": "compressed twice" + _UNPACK,
    rb"7z\xbc\xaf": "a 7-Zip archive" + _UNPACK,
    rb"Rar!\x1a": "a RAR archive" + _UNPACK,
    rb"\x04\x22\x4d\x18": "compressed with LZ4" + _UNPACK,
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY": "compressed with Snappy" + _UNPACK,
    rb"\x1f\x9d|LZIP|\x89LZO|\x5d\0\0": "compressed with compress, lzip, LZO or LZMA" + _UNPACK,
    rb"\x78[\x01\x9c\xda]": "compressed with zlib" + _UNPACK,
    rb"PAR1\x15": "a Parquet table" + _CONVERT,
    rb"ARROW1\0|\xff\xff\xff\xff..\0\0": "an Arrow table" + _CONVERT,
    rb"Obj\x01": "an Avro file" + _CONVERT,
    rb"SQLite format 3\0|.{8}DUCK": "a database" + _CONVERT,
    _PACKED_SPANS: "MessagePack or a Python pickle" + _CONVERT,
    _CSV_HEADER: "a CSV table" + _CONVERT,
}
_ANY_NOT_READ = re.compile(b"|".join(b"(%s)" % pattern for pattern in _NOT_READ), re.DOTALL)


def is_named_like_data(name: str) -> bool:
    return bool(_NAMED_LIKE_DATA.search(name))


def is_named_like_prose(name: str) -> bool:
    """Notes and programs may quote a span without being a dump."""
    return bool(_NAMED_LIKE_PROSE.search(name))


def marked_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, if a byte order mark says so. A PowerShell redirect writes the former."""
    encoding = json.detect_encoding(start)
    return encoding if encoding in ("utf-16", "utf-32") else None


def starts_with_a_hole(start: bytes) -> bool:
    """A log that was rotated by truncation starts with as many NULs as it had bytes before."""
    return start.startswith(b"\0") and not is_protobuf(start) and not refusal(start)


def starts_like_json(start: bytes) -> bool:
    return start.lstrip(_BLANK)[:1] in (b"{", b"[") and start.lstrip(_BLANK + b"[")[:1] in (b"{", b"")


def is_protobuf(start: bytes) -> bool:
    return bool(_PROTOBUF.match(start))


def shows_protobuf(start: bytes) -> bool:
    """Even if its first bytes are damaged: nearly every OTLP resource has this attribute."""
    return is_protobuf(start) or b"\x0cservice.name\x12" in start


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar" and start[262:263] in (b"\0", b" ")


def is_zip(start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04")


def is_binary(start: bytes) -> bool:
    return len(_BINARY.findall(start[:1024])) > 16 and not starts_like_json(start)


def shows_records(text: bytes, source: Source) -> bool:
    return bool((_SIGN_OF_SPANS if source == "spans" else _SIGN_OF_ROWS).search(text))


def refusal(start: bytes) -> Rejected | None:
    """For a form that holds data and is not read."""
    if not (form := _ANY_NOT_READ.match(start)):
        return None
    return Rejected(Reason.FILE_UNREADABLE, f"The file is {list(_NOT_READ.values())[(form.lastindex or 1) - 1]}.")
