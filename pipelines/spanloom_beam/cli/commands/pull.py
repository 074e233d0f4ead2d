"""Save a day's traces from Orq's API as a dump that convert reads."""

import argparse

_OPTIONS = ("date", "out", "host", "rate", "concurrency", "retries", "timeout", "settle_minutes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The key is read from ORQ_API_KEY. The same command resumes a pull, and adds late spans to a finished one. "
        "Exit codes: 0 every trace is saved; 1 failed or stopped; 2 wrong call or key, or a day outside retention; "
        "3 some traces are missing, or the day has none."
    )
    add = parser.add_argument
    add("--date", metavar="DAY[..DAY]", help="YYYY-MM-DD, today, yesterday or today-3, in UTC; or a range of days")
    add("--out", metavar="DIR", help="a local folder; {date} in it is filled in")
    add("--config", metavar="FILE", help="TOML options in a [pull] table, which flags override")
    add("--host", metavar="URL", help="default: $ORQ_SERVER, or else https://my.orq.ai")
    add("--rate", type=float, metavar="N", help="requests a second (default 5: production may share the limit)")
    add("--concurrency", type=int, metavar="N", help="requests at once (default 8)")
    add("--retries", type=int, metavar="N", help="further attempts after a server or network error (default 5)")
    add("--timeout", type=float, metavar="SECONDS", help="for one request (default 60)")
    add("--settle-minutes", type=float, metavar="N", help="leave out traces that ended this recently (default 10)")


def run(arguments: argparse.Namespace) -> int:
    from spanloom_beam.days import run_days
    from spanloom_beam.monitoring import progress
    from spanloom_beam.pull.client import Pace
    from spanloom_beam.pull.day import pull_day
    from spanloom_beam.pull.options import load_options, read_key

    flags = {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}
    options = load_options(arguments.config, flags)
    key, pace = read_key(), Pace(options.rate)
    progress.log_to_stderr()
    return run_days(options.days, lambda day: pull_day(day, options, key, pace))
