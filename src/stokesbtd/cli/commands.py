"""The commands, each a few calls to the library."""

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from stokesbtd.cli import calibration, picking, setup
from stokesbtd.cli.arguments import in_options, is_store
from stokesbtd.cli.printing import print_facts, print_record
from stokesbtd.cli.progress import ProgressLine
from stokesbtd.io.dataset import Dataset
from stokesbtd.io.formats.ome_zarr import UNFINISHED
from stokesbtd.io.layout.frame_names import listing
from stokesbtd.io.rois import as_regions
from stokesbtd.io.stack import read_plane
from stokesbtd.io.write.folder import RESULTS, check_folder
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.folders import run_folders
from stokesbtd.pipeline.inspection import inspect_dataset
from stokesbtd.pipeline.pipeline import Pipeline
from stokesbtd.pipeline.storage import load_pipeline
from stokesbtd.pipeline.tiled.result import IncompleteError
from stokesbtd.pipeline.tiled.run import run_series
from stokesbtd.prepare.door import check_layout
from stokesbtd.prepare.memory import check_memory
from stokesbtd.regions.runs import Regions
from stokesbtd.runtime.errors import InputError

_SHOWN_FAILURES = 20


def run(args: Namespace) -> None:
    dataset, pipeline = setup.open_input(args, **picking.selection(args))
    assert pipeline is not None
    if is_store(args.output) or args.folders:
        (_run_to_folders if args.folders else _run_in_tiles)(args, dataset, pipeline)
        return
    origin = replace(dataset.origin, files=(*setup.named_files(args), *dataset.origin.files), command=args.words)
    check_folder(args.output, args.overwrite, origin.files)
    if args.save_pipeline:
        _check_pipeline_file(args, origin.files)
    shape = dataset.shape()
    configured = check_layout(shape, pipeline.instrument, pipeline.settings, origin)
    check_memory(shape, dataset.dtype, configured, pipeline.settings)  # before the frames are read
    regions = as_regions(args.regions, configured.result_size(shape))
    stack = replace(read_plane(dataset), origin=origin)
    print(f"{configured.describe_mosaic()}." if configured.cell else in_options(stack.order), flush=True)
    with ProgressLine(args.quiet) as show:
        _save(args, (pipeline.apply if args.pipeline else pipeline.fit_apply)(stack, show), show, regions)
    if args.save_pipeline:
        pipeline.save(args.save_pipeline)


recover = run  # `setup` turns the decomposition off for this command
calibrate = calibration.calibrate


def inspect(args: Namespace) -> None:
    dataset, pipeline = setup.open_input(args)
    print_facts(inspect_dataset(dataset, pipeline and pipeline.as_given()))


def demo(args: Namespace) -> None:
    from stokesbtd.pipeline.demo import analyze_demo

    check_folder(args.output, args.overwrite)
    with ProgressLine(args.quiet) as show:
        show("Simulating a scene (a first run also compiles, which takes longer)")
        _save(args, analyze_demo(show), show)


def _check_pipeline_file(args: Namespace, inputs: tuple[Path, ...]) -> None:
    """Only an earlier pipeline is replaced."""
    path, folder = args.save_pipeline, args.save_pipeline.resolve().parent
    is_among_results = folder == args.output.resolve()
    if (is_among_results and path.name in RESULTS) or not (is_among_results or folder.is_dir()):
        raise InputError(f"The pipeline cannot be saved as {path}; name a new file in a folder that exists.")
    if os.path.lexists(path):
        if not args.overwrite or path.resolve() in map(Path.resolve, inputs):
            raise InputError(f"{path} exists; name another file, or replace an earlier pipeline with --overwrite.")
        load_pipeline(path)


def _save(args: Namespace, analysis: Analysis, show: ProgressLine, regions: Regions | None = None) -> None:
    show("Writing the results")
    report = False if args.no_report else args.write_report or True  # True draws it in this process
    names = analysis.save(args.output, args.overwrite, report, regions)
    show.clear()
    if not args.quiet:
        print_record(analysis.record.as_json())
        print(f"Wrote to {args.output}: {', '.join(names)}")


def _start_series(args: Namespace, dataset: Dataset) -> dict[str, Any]:
    """Say what was understood, and return the keywords that all runs on a series take."""
    print(f"{in_options(dataset.order)}\nInput: {dataset.describe()}.", flush=True)
    options = {"overwrite": args.overwrite, "report": not args.no_report, "regions": args.regions}
    return options | {"inputs": setup.named_files(args)}


def _run_to_folders(args: Namespace, dataset: Dataset, pipeline: Pipeline) -> None:
    options = _start_series(args, dataset)
    with ProgressLine(args.quiet) as show:
        folders = run_folders(dataset, pipeline, args.output, progress=show, **options)
    if not args.quiet:
        print(f"Wrote to {args.output}: {listing([folder.name for folder in folders])}")


def _run_in_tiles(args: Namespace, dataset: Dataset, pipeline: Pipeline) -> None:
    options = _start_series(args, dataset) | picking.tiling_options(args)
    try:
        with ProgressLine(args.quiet) as show:
            result = run_series(dataset, pipeline, args.output, progress=show, **options)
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
