"""Numbers in the sentences that the commands print."""


def counted(number: int, noun: str, plural: str = "") -> str:
    """`1 trace` or `1,200 traces`. Give `plural` if it is not the noun with an s."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
