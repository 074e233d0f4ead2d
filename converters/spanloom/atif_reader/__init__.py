"""ATIF of any version, and damaged ATIF: read as written, checked, or upgraded to an `AtifTrajectory`."""

from spanloom.atif_reader.blocks import VERSIONS, Block, content_text
from spanloom.atif_reader.faults import Fault, check_atif
from spanloom.atif_reader.files import AtifFile, find_atif, parse_atif, probe_atif, read_atif
from spanloom.atif_reader.follow import Followed, follow_atif
from spanloom.atif_reader.numbers import Number, read_float, read_int
from spanloom.atif_reader.syntax import MAX_SIZE, Cut
from spanloom.atif_reader.upgrade import upgrade_atif

__all__ = [
    "MAX_SIZE",
    "VERSIONS",
    "AtifFile",
    "Block",
    "Cut",
    "Fault",
    "Followed",
    "Number",
    "check_atif",
    "content_text",
    "find_atif",
    "follow_atif",
    "parse_atif",
    "probe_atif",
    "read_atif",
    "read_float",
    "read_int",
    "upgrade_atif",
]
