"""The commands, each a few calls to the library."""

from argparse import Namespace
from dataclasses import replace
from importlib import import_module
from threading import Thread

from stokesbtd.cli import series, setup
from stokesbtd.cli.progress import Progress
from stokesbtd.cli.summary import print_facts, print_states
from stokesbtd.io.dataset import open_dataset
from stokesbtd.io.results_folder import check_folder
from stokesbtd.io.stack import read_plane
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.inspection import inspect_dataset
from stokesbtd.pipeline.memory import check_memory
from stokesbtd.pipeline.plane import RECOVERING, process
from stokesbtd.pipeline.record import notes


def run(args: Namespace) -> None:
    if args.output.name.lower().endswith(".zarr"):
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

        def begin(step: str) -> None:
            show(step)
            if step == RECOVERING and not args.no_report:  # compiled loops leave Python free to load Matplotlib
                Thread(target=import_module, args=["stokesbtd.plot.report"]).start()

        analysis = process(stack, settings, begin)
        analysis = replace(analysis, origin=replace(analysis.origin, files=inputs, command=args.words))
        show("Writing the results")
        names = analysis.save(args.output, args.overwrite, report=not args.no_report)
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
        show("Writing the results")
        names = analysis.save(args.output, args.overwrite, report=not args.no_report)
    _summarize(args, analysis, names)


def _summarize(args: Namespace, analysis: Analysis, names: list[str]) -> None:
    if args.quiet:
        return
    print(*notes(analysis), sep="\n", end="\n\n")
    if analysis.fit is not None:
        print_states(analysis.table())
        print()
    print(f"Wrote to {args.output}: {', '.join(names)}")
