"""How often the 95% interval of a region's mean holds the truth, over draws of shot noise."""

import numpy as np
from cases import as_mosaic
from common import parser, print_table
from recovery_scenes import LINEAR, scenes

import stokesbtd as sb

ROWS, COLUMNS = np.indices((96, 128))
REGIONS = {
    "5 x 5": (abs(ROWS - 40) < 3) & (abs(COLUMNS - 90) < 3),
    "19 x 19": (abs(ROWS - 70) < 10) & (abs(COLUMNS - 100) < 10),
    "69 x 41": (abs(ROWS - 45) < 35) & (abs(COLUMNS - 29) < 21),
    "Left half": COLUMNS < 64,
}
PHOTONS = 300


def holds(row, vector):
    misses = row["mean_s0"] - vector[0], row["mean_dolp"] - sb.dolp(vector), row["mean_aolp_deg"] - sb.aolp(vector)
    misses = np.array([*misses[:2], (misses[2] + 90) % 180 - 90])
    return np.abs(misses) < 1.96 * np.array([row[f"se_mean_{name}"] for name in ("s0", "dolp", "aolp_deg")])


def coverage(truth, is_mosaic, method, draws):
    hits, instrument = [], sb.instruments.mosaic() if is_mosaic else LINEAR
    for seed in range(draws):
        frames = np.random.default_rng(seed).poisson(np.tensordot(instrument, truth, 1).clip(0))
        if is_mosaic:
            frames = as_mosaic(frames)
        table = sb.analyze(frames, instrument, method=method, segment=False, check_order=False).table(REGIONS)
        hits.append(
            [holds(row, truth[:, mask].mean(axis=1)) for row, mask in zip(table, REGIONS.values(), strict=True)]
        )
    return [" / ".join(f"{100 * share:.0f}" for share in shares) for shares in np.mean(hits, axis=0)]


def rows(args):
    draws = 2 if args.quick else 200
    flat = PHOTONS * np.where(COLUMNS < 64, *np.array([[1, 0.3, 0], [1, -0.18, 0.24]])[..., None, None])
    for name, is_mosaic, method in (("", False, "patches"), (", cone", False, "cone"), (", mosaic", True, "patches")):
        yield f"two uniform halves{name}", *coverage(flat, is_mosaic, method, draws)
    for name, (stokes, _) in scenes(args.data, args.quick).items():
        if name in ("fruits", "polarizers", "smileys"):
            top, left = (np.subtract(stokes.shape[1:], ROWS.shape) // 2).tolist()
            crop = stokes[:3, top + ROWS, left + COLUMNS]
            yield name, *coverage(PHOTONS * crop / crop[0].mean(), False, "patches", draws)


if __name__ == "__main__":
    print_table(["Scene", *REGIONS], rows(parser(__doc__).parse_args()))
