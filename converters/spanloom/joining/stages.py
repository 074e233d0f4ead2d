"""Which stages a run needs, and running them."""

from collections.abc import Iterable, Iterator

from spanloom.errors import Reason, Rejected
from spanloom.joining.assembly import assemble, deduplicate
from spanloom.joining.groups import group, route
from spanloom.joining.links import link
from spanloom.joining.posts import Fault, Fetch, Outcome, Post, Received, Result, Stage
from spanloom.options import Options
from spanloom.outputs.base import Written


def shuffled_stages(options: Options) -> list[Stage]:
    """The stages that need posts from other traces, in order. Any other can be run on one trace's posts alone."""
    linking = [Stage.LINK, Stage.GROUP, Stage.ROUTE, Stage.ASSEMBLE] if options.links_traces else []
    return linking + [Stage.DEDUP] * any(map(options.dedups, options.to))


def run_stage(stage: Stage, posts: Iterable[Received], options: Options, fetch: Fetch) -> Iterator[Outcome]:
    """`posts` must hold all that were sent to each of its keys, in any order."""
    match stage:
        case Stage.LINK:
            return link(posts, by_content=options.dedup != "off")
        case Stage.GROUP:
            return group(posts)
        case Stage.ROUTE:
            return route(posts)
        case Stage.ASSEMBLE:
            return assemble(posts, options, fetch)
        case Stage.DEDUP:
            return deduplicate(posts, fetch)


def run_in_memory(posts: Iterable[Post], options: Options) -> Iterator[Result | Fault]:
    """Every stage, for posts that are all at hand."""
    waiting: dict[Stage, list[Received]] = {stage: [] for stage in Stage}
    for post in posts:
        waiting[post.stage].append(post[1:])
    for stage in Stage:
        for outcome in run_stage(stage, waiting.pop(stage), options, bytes):
            if isinstance(outcome, Post):
                waiting[outcome.stage].append(outcome[1:])
            else:
                yield outcome


def finish_alone(posts: list[Post], written: dict[str, Written], options: Options) -> dict[str, str]:
    """Add to `written` the rest of one trace's rows, and return each format's split. Raises `Rejected` for a bug."""
    splits = {}
    for outcome in run_in_memory(posts, options):
        if isinstance(outcome, Fault):
            raise Rejected(Reason.INTERNAL_ERROR, outcome.detail)
        name, split, more = outcome
        more.lines += more.other_lines.pop(name, [])
        written[name].extend(more)
        if split:
            splits[name] = split
    return splits
