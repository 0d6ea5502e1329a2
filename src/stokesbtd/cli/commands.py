"""The commands, each a few calls to the library."""

from argparse import Namespace
from dataclasses import replace

from stokesbtd.cli import series, setup
from stokesbtd.cli.options import is_store
from stokesbtd.cli.progress import Progress
from stokesbtd.cli.summary import print_facts, print_states
from stokesbtd.io.dataset import open_dataset
from stokesbtd.io.results_folder import check_folder
from stokesbtd.io.stack import read_plane
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.inspection import inspect_dataset
from stokesbtd.pipeline.memory import check_memory
from stokesbtd.pipeline.output import save, write_report
from stokesbtd.pipeline.plane import process
from stokesbtd.pipeline.record import notes


def run(args: Namespace) -> None:
    if is_store(args.output):
        series.run(args)
        return
    selection = series.selection(args)
    dataset = open_dataset(args.inputs, **setup.read_hints(args), **selection)
    inputs = tuple(dict.fromkeys([*setup.named_files(args), *(path.absolute() for path in sorted(dataset.paths))]))
    check_folder(args.output, args.overwrite, inputs)
    settings = setup.build_settings(args, dataset.n_frames, dataset.channel_names, selection.get("region"))
    check_memory((dataset.n_frames, *dataset.positions[0].size), dataset.dtype, settings)
    stack = read_plane(dataset)
    print(f"Mosaic with the cell {settings.camera}." if settings.camera else stack.order, flush=True)
    with Progress(args.quiet) as show:
        analysis = process(stack, settings, show)
        analysis = replace(analysis, origin=replace(analysis.origin, files=inputs, command=args.words))
        names = _save(args, analysis, show)
    _summarize(args, analysis, names)


recover = run  # its settings differ


def inspect(args: Namespace) -> None:
    dataset = open_dataset(args.inputs, **setup.read_hints(args))
    settings = args.instrument and setup.build_settings(args, dataset.n_frames, dataset.channel_names)
    print_facts(inspect_dataset(dataset, settings))


def demo(args: Namespace) -> None:
    from stokesbtd.pipeline.demo import analyze_demo

    check_folder(args.output, args.overwrite)
    with Progress(args.quiet) as show:
        show("Simulating a scene (a first run also compiles, which takes longer)")
        analysis = analyze_demo(show)
        names = _save(args, analysis, show)
    _summarize(args, analysis, names)


def _save(args: Namespace, analysis: Analysis, show: Progress) -> list[str]:
    show("Writing the results")
    return save(analysis, args.output, args.overwrite, None if args.no_report else args.write_report or write_report)


def _summarize(args: Namespace, analysis: Analysis, names: list[str]) -> None:
    if args.quiet:
        return
    print(*notes(analysis), sep="\n", end="\n\n")
    if analysis.fit is not None:
        print_states(analysis.table())
        print()
    print(f"Wrote to {args.output}: {', '.join(names)}")
