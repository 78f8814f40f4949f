"""Run benchmarks and print their figures as Markdown tables."""

import importlib
import pkgutil

import click

import benchmarks
from benchmarks.harness import Bench

_MODULES = {
    each.name: importlib.import_module(f"benchmarks.{each.name}")
    for each in pkgutil.iter_modules(benchmarks.__path__)
    if not each.name.startswith("_")
}
_BENCHMARKS = {name: module for name, module in _MODULES.items() if hasattr(module, "run")}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_BENCHMARKS)))
@click.option("--scale", default=1.0, help="TPC-H scale factor; other inputs grow with it.")
def main(names: tuple[str, ...], scale: float) -> None:
    """Run the named benchmarks, or all of them. The exit status is 1 if a target is missed."""
    missed = 0
    for name in names or _BENCHMARKS:
        click.echo(f"\n## {name}\n\n| Work | Result | Target | Timings |\n|---|---|---|---|")
        with Bench(scale) as bench:
            for figure in _BENCHMARKS[name].run(bench):
                click.echo(figure)
                missed += figure.is_missed
    raise SystemExit(1 if missed else 0)


main()
