"""`gpuvendor cache`."""

import click

from gpuvendor.cli import options


@click.command("cache")
@click.argument("action", type=click.Choice(["size", "prune"]), default="size")
@click.option(
    "--older-than",
    default="30d",
    show_default=True,
    metavar="TIME",
    help="Prune what was last used this long ago.",
)
@click.option("--all", "everything", is_flag=True, help="Prune all that no run is using.")
@options.as_json
def command(action: str, older_than: str, everything: bool, as_json: bool) -> None:
    """Show the cache's size, or prune it. What a run is using is never removed."""
    import re

    from gpuvendor.config import values
    from gpuvendor.system import cache, console, pruning

    if not re.fullmatch(values.DURATION, older_than):
        raise click.BadParameter("Write a time with a unit, such as 12h or 30d.", param_hint="--older-than")
    removed = []
    if action == "prune":
        removed = pruning.prune(float("-inf") if everything else values.seconds(older_than))
    sizes = dict.fromkeys((*cache.KINDS, cache.RUNS), 0)
    for entry in pruning.entries():
        sizes[entry.path.parent.name] += entry.size
    total, freed = sum(sizes.values()), sum(entry.size for entry in removed)
    if as_json:
        return options.print_json({"format": 1, "path": str(cache.root()), "bytes": total, "freed": freed})
    console.say(str(cache.root()))
    rows = sizes | {"total": total}
    if action == "prune":
        rows["freed"] = freed
    return console.table([[kind, f"{size / 2**20:10.1f} MiB"] for kind, size in rows.items()])
