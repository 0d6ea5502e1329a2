"""The commands, each a few calls to the library."""

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

from stokesbtd.cli import picking, setup
from stokesbtd.cli.arguments import in_options, is_store
from stokesbtd.cli.printing import print_facts, print_record
from stokesbtd.cli.progress import ProgressLine
from stokesbtd.io.dataset import Dataset, open_dataset
from stokesbtd.io.formats.ome_zarr import UNFINISHED
from stokesbtd.io.layout.frame_names import listing
from stokesbtd.io.stack import read_plane
from stokesbtd.io.write.folder import check_folder
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.folders import run_folders
from stokesbtd.pipeline.inspection import inspect_dataset
from stokesbtd.pipeline.pipeline import Pipeline
from stokesbtd.pipeline.tiled.result import IncompleteError
from stokesbtd.pipeline.tiled.run import run_series
from stokesbtd.prepare.door import check_layout
from stokesbtd.prepare.memory import check_memory

_SHOWN_FAILURES = 20


def run(args: Namespace) -> None:
    dataset = open_dataset(args.inputs, **setup.read_hints(args), **picking.selection(args))
    instrument = setup.instrument(args, dataset.n_frames)
    settings = setup.settings(args, dataset, args.region)
    if is_store(args.output):
        _run_in_tiles(args, dataset, instrument, settings)
        return
    if args.folders:
        _run_to_folders(args, dataset, instrument, settings)
        return
    pipeline = Pipeline(instrument, **settings)
    origin = replace(dataset.origin, files=(*setup.named_files(args), *dataset.origin.files), command=args.words)
    check_folder(args.output, args.overwrite, origin.files)
    shape = dataset.shape()
    configured = check_layout(shape, pipeline.instrument, pipeline.settings, origin)
    check_memory(shape, dataset.dtype, configured, pipeline.settings)  # before the frames are read
    stack = replace(read_plane(dataset), origin=origin)
    print(f"{configured.describe_mosaic()}." if configured.cell else in_options(stack.order), flush=True)
    with ProgressLine(args.quiet) as show:
        _save(args, pipeline.fit_apply(stack, show), show)


recover = run  # `setup.settings` turns the decomposition off for this command


def inspect(args: Namespace) -> None:
    dataset = open_dataset(args.inputs, **setup.read_hints(args))
    pipeline = None
    if args.instrument:
        pipeline = Pipeline(setup.instrument(args, dataset.n_frames), **setup.settings(args, dataset))
    print_facts(inspect_dataset(dataset, pipeline))


def demo(args: Namespace) -> None:
    from stokesbtd.pipeline.demo import analyze_demo

    check_folder(args.output, args.overwrite)
    with ProgressLine(args.quiet) as show:
        show("Simulating a scene (a first run also compiles, which takes longer)")
        _save(args, analyze_demo(show), show)


def _save(args: Namespace, analysis: Analysis, show: ProgressLine) -> None:
    show("Writing the results")
    report = False if args.no_report else args.write_report or True  # True draws it in this process
    names = analysis.save(args.output, args.overwrite, report)
    show.clear()
    if not args.quiet:
        print_record(analysis.record.as_json())
        print(f"Wrote to {args.output}: {', '.join(names)}")


def _start_series(args: Namespace, dataset: Dataset) -> dict[str, Any]:
    """Say what was understood, and return the keywords that all runs on a series take."""
    print(f"{in_options(dataset.order)}\nInput: {dataset.describe()}.", flush=True)
    return {"overwrite": args.overwrite, "report": not args.no_report, "inputs": setup.named_files(args)}


def _run_to_folders(args: Namespace, dataset: Dataset, instrument: Any, settings: dict[str, Any]) -> None:
    options = _start_series(args, dataset)
    with ProgressLine(args.quiet) as show:
        folders = run_folders(dataset, instrument, args.output, progress=show, **options, **settings)
    if not args.quiet:
        print(f"Wrote to {args.output}: {listing([folder.name for folder in folders])}")


def _run_in_tiles(args: Namespace, dataset: Dataset, instrument: Any, settings: dict[str, Any]) -> None:
    options = _start_series(args, dataset) | picking.tiling_options(args)
    try:
        with ProgressLine(args.quiet) as show:
            result = run_series(dataset, instrument, args.output, progress=show, **options, **settings)
    except IncompleteError as error:
        for plane, cause in list(error.result.unreadable.items())[1:_SHOWN_FAILURES]:
            print(f"Unreadable: {plane}: {in_options(cause)}", file=sys.stderr)
        raise
    except (KeyboardInterrupt, OSError):
        if args.output.with_name(args.output.name + UNFINISHED).exists():
            command = "the same command" + " without --overwrite" * args.overwrite
            print(f"The finished tiles are kept, and {command} resumes the run.", file=sys.stderr)
        raise
    if not args.quiet:
        print_record(result.record)
        print(f"The results are in {args.output}")
