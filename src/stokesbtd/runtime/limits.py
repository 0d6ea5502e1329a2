"""The stated limits on input, checked before memory is allocated."""

from stokesbtd.runtime.errors import InputError

MAX_FRAMES = 256
MAX_BANDS = 64
MAX_PIXELS = 2**28  # of one plane held in memory: 16384 x 16384
MAX_SAMPLES = 2**31  # frames times pixels, held in memory
MAX_SERIES_FRAMES = 2**22  # of a whole data set: positions x times x z x channels
MAX_SERIES_SIDE = 2**20  # of a plane that is processed in tiles
MAX_TEXT_BYTES = 2**18  # of a matrix file
MAX_METADATA_BYTES = 2**29  # of a JSON file; Micro-Manager adds a record to it for each frame
MAX_TILES = 2**22  # of one run
MAX_WORKERS = 1024  # started on one machine
MAX_REGIONS = 2**16  # of the user's own
MAX_ROI_BYTES = 2**28  # of one ROI file, unpacked
MAX_OUTLINE = 2**24  # rows that the outline of one region crosses
MAX_STATES = 32
MAX_TOTAL_RANK = 4096
MAGNITUDES = (1e-30, 1e30)  # of the largest sample, so that results fit float32


def check_size(n_frames: int, height: int, width: int, what: str = "The input", n_bands: int = 1) -> None:
    """Refuse a stack that is too large to hold in memory."""
    if n_frames > MAX_FRAMES:
        raise InputError(
            f"{what} has {n_frames} frames, above the limit of {MAX_FRAMES}; "
            "pass the frames of one measurement, channel-first as (M, H, W)."
        )
    if n_bands > MAX_BANDS:
        raise InputError(
            f"{what} has {n_bands} bands, above the limit of {MAX_BANDS}; "
            "pass frames as (M, B, H, W), and bin or split the bands."
        )
    if height * width > MAX_PIXELS or n_frames * n_bands * height * width > MAX_SAMPLES:
        raise InputError(
            f"{what} has {n_frames * n_bands} frames of {height} x {width} pixels, above the limit of "
            f"{MAX_PIXELS:,} pixels and {MAX_SAMPLES:,} samples in memory; "
            "crop it, or process it in tiles with `sb.run_series`."
        )
