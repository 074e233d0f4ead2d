import gzip
import io
import random

from spanloom_beam.storage import compression


def unpacked(data, *, can_seek):
    pieces, fault = [], None
    try:
        pieces.extend(compression.unpacking(io.BufferedReader(io.BytesIO(data)), can_seek=can_seek))
    except (EOFError, *compression.DAMAGE) as error:
        fault = repr(error)
    return b"".join(pieces), fault


def test_both_inflaters_give_the_same_of_a_cut_or_padded_gzip():
    data = gzip.compress(b"first\n" * 50) + gzip.compress(b"second\n" * 50)
    for each in [*(data[:size] for size in range(2, len(data) + 1)), data + b"\0" * 9, data + b"x", data + b"\0junk"]:
        assert unpacked(each, can_seek=True) == unpacked(each, can_seek=False)


def test_the_fast_inflater_notices_damage_and_keeps_all_that_precedes_it():
    rng = random.Random(0)
    text = b"".join(b'{"n": %d}\n' % rng.getrandbits(40) for _ in range(150_000))
    data = gzip.compress(text, 1)
    for at in [2, *rng.sample(range(10, len(data)), 10), len(data) - 6, len(data) - 1]:
        damaged = data[:at] + b"\xff" * 3 + data[at + 3 :]
        (fast, fault), (slow, expected) = unpacked(damaged, can_seek=True), unpacked(damaged, can_seek=False)
        assert fast.startswith(slow) and fault == expected is not None
