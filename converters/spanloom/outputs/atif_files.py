"""`atif-files`: the documents of `atif`, each in a file of its own, for tools that do not read JSONL."""

from spanloom.outputs import atif
from spanloom.outputs.base import Output

OUTPUT = Output(atif.OUTPUT.write, reader=atif.OUTPUT.reader)
