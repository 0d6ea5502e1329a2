"""Scenes to learn from: real Stokes images, varied, and drawn ones with the lone detail that real ones lack."""

import numpy as np
from scipy import ndimage
from scipy.stats import special_ortho_group

import stokesbtd as sb
from stokesbtd.core.cells import split_cells
from stokesbtd.recovery.mosaic import CELL_CHANNELS

SIDE = 128
MOSAIC_FRAMES = np.tile([[2, 1], [3, 0]], (SIDE // 2, SIDE // 2))
HALF_AGAIN = (0, 0), (0, SIDE // 2), (0, SIDE // 2)


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def blur(image, width):
    return ndimage.gaussian_filter(image, width, axes=(-2, -1))


def field(rng, width):
    smooth = blur(rng.standard_normal((SIDE, SIDE)), width)
    return (smooth - smooth.mean()) / smooth.std()


def state(rng, size, dop):
    direction = rng.standard_normal(size - 1)
    return np.r_[1, dop * direction / np.linalg.norm(direction)]


def real(rng, stokes, size):
    """A crop, with its polarization turned, and often stronger than it was."""
    stokes = np.pad(stokes, [(0, 0), *((0, max(SIDE - n, 0)) for n in stokes.shape[1:])], "symmetric")
    top, left = (rng.integers(n - SIDE + 1) for n in stokes.shape[1:])
    crop = np.zeros((4, SIDE, SIDE))
    crop[: len(stokes)] = stokes[:, top : top + SIDE, left : left + SIDE]
    if len(stokes) == 3:
        crop[1:] *= rng.choice([1, 1, 2])
        if rng.random() < 0.4:  # as under circular light
            crop[3] = 0.95 * np.sqrt(np.maximum(crop[0] ** 2 - crop[1] ** 2 - crop[2] ** 2, 0))
    turned = slice(1, size if rng.random() < 0.3 else 3)
    crop[turned] = np.tensordot(special_ortho_group.rvs(turned.stop - 1, random_state=rng), crop[turned], 1)
    return sb.project_to_cone(crop[:size])


def leaves(rng, size, n_bands=None):
    """Discs of all sizes that hide each other, each with its own light and state, and colour if there are bands."""
    rows, columns = np.indices((SIDE, SIDE))
    dop, smallest = log_uniform(rng, 0.03, 1), log_uniform(rng, 2, 30)
    contrast, colourful = rng.uniform(0, 0.8, 2)
    owners, vectors = np.zeros((SIDE, SIDE), int), []
    for radius in [2 * SIDE, *(smallest / np.sqrt(rng.random(int(2000 / smallest**1.5))))]:
        row, column = rng.uniform(0, SIDE, 2)
        owners[(rows - row) ** 2 + (columns - column) ** 2 < radius**2] = len(vectors)
        light = contrast * rng.standard_normal() + (colourful * rng.standard_normal((n_bands, 1)) if n_bands else 0)
        vectors.append(np.exp(light) * state(rng, size, dop * rng.random()))
    shading = np.exp(0.25 * field(rng, 20) + rng.uniform(0, 0.15) * field(rng, log_uniform(rng, 0.7, 4)))
    return blur(np.stack(vectors, axis=-1)[..., owners] * shading, rng.choice([0, 0.5, 0.8, 1.2]))


def plain(rng, size):
    return state(rng, size, rng.random() ** 3)[:, None, None] * np.exp(rng.uniform(0, 0.2) * field(rng, 15))


def speckle(rng, size):
    """Pixels that have nothing in common, as in the paper's mixtures. Little can be removed here."""
    seed, rank = int(rng.integers(2**30)), int(rng.integers(2, 12))
    return sb.project_to_cone(sb.simulate.mixture((SIDE, SIDE), 4, rank, seed=seed).stokes[:size])


def lone_detail(rng, size):
    """Points, beads, fibres, and scratches that show only in polarization. The brightest have an s0 near 1."""
    stokes, width = np.zeros((size, SIDE, SIDE)), rng.choice([0, 0, 0, 0.5, 0.8, 1.2])
    kind = rng.choice(["points", "points", "fibres", "fibres", "scratches"])
    for _ in range(rng.integers(10, 60) if kind == "points" else rng.integers(2, 9)):
        path = rng.uniform(0, SIDE, (2, 1))
        if kind != "points":
            steps = np.arange(3 * rng.integers(10, 120))
            angle = rng.uniform(0, 2 * np.pi) + rng.choice([0, 0.005, 0.02]) * rng.standard_normal() * steps
            path = path + np.cumsum([np.sin(angle), np.cos(angle)], axis=1) / 3
        places = np.zeros((SIDE, SIDE))
        places[*path.astype(int) % SIDE] = 1
        places = blur(places, width)
        vector = state(rng, size, rng.random() ** 0.3) * log_uniform(rng, 0.5, 1.5)
        vector[0] *= kind != "scratches"
        stokes += vector[:, None, None] * places / places.max()
    return stokes


def instrument(rng, size):
    if size == 3:
        return sb.instruments.linear(np.linspace(0, 180, rng.choice([3, 4, 4, 4, 6, 12]), endpoint=False)).matrix
    plate = sb.instruments.retarder(np.arange(0, 180, 22.5), rng.uniform(70, 135))
    microscope = sb.instruments.qlipp(rng.uniform(0.03, 0.12), int(rng.integers(4, 6)))
    return (sb.instruments.six_state(), plate, microscope)[rng.integers(3)].matrix


def as_cells(stokes, lone, matrix):
    """As the filter sees a polarization camera's image: four corners at half the size, here mirrored to fill it."""
    raw = np.tensordot(matrix, stokes, 1)[MOSAIC_FRAMES, *np.indices(lone.shape)]
    corners, flags = (np.pad(split_cells(one[None]), HALF_AGAIN, "symmetric") for one in (raw, lone))
    return np.tensordot(CELL_CHANNELS.T, corners, 1), flags.any(axis=0), CELL_CHANNELS


DRAWN = {"leaves": leaves, "plain": plain, "speckle": speckle}


def draw(rng, measured):
    """A Stokes image, where it has lone detail, an instrument, and noise. `measured` lists real Stokes images."""
    kind = rng.choice(["real", "leaves", "plain", "speckle"], p=[0.63, 0.14, 0.2, 0.03])
    source, is_mosaic = measured[rng.integers(len(measured))], rng.random() < 0.15
    size = 3 if is_mosaic or rng.random() < (0.6 if len(source) == 3 else 0.1) else 4
    stokes = real(rng, source, size) if kind == "real" else DRAWN[kind](rng, size)
    matrix = sb.instruments.linear().matrix if is_mosaic else instrument(rng, size)
    frames = np.tensordot(matrix, stokes, 1)
    variance = np.mean(frames**2) / 10 ** (
        rng.uniform(0 if kind == "plain" else 8, rng.choice([40, 40, 40, 40, 70])) / 10
    )
    shot = rng.choice([0, 0, 0.5, 0.95, 1])
    noise = sb.Noise(shot * variance / frames.mean(), (1 - shot) * variance)
    if rng.random() < 0.2:
        grain = blur(rng.standard_normal(frames.shape), rng.choice([0, 0.6]))
        grain *= rng.uniform(0, 0.4) * np.sqrt(noise.variance(frames)) / grain.std()
        stokes = sb.project_to_cone(stokes + np.tensordot(np.linalg.pinv(matrix), grain, 1))
    lone = np.zeros((SIDE, SIDE), bool)
    if rng.random() < (0.85 if kind == "plain" else 0.08):
        detail, deviation = lone_detail(rng, size), np.sqrt(variance) / np.linalg.norm(matrix[:, 0])
        stokes = sb.project_to_cone(stokes + log_uniform(rng, 3.5, 40) * deviation * detail)
        lone = np.linalg.norm(detail, axis=0) > 0.1
    return *(as_cells(stokes, lone, matrix) if is_mosaic else (stokes, lone, matrix)), noise


def expose(rng, stokes, matrix, noise):
    """Frames and their noise, which is sometimes correlated between pixels."""
    clean = np.tensordot(matrix, stokes, 1).clip(0)
    grain = np.sqrt(noise.floor) * rng.standard_normal(clean.shape)
    if noise.gain:
        grain += noise.gain * rng.poisson(clean / noise.gain) - clean
    if rng.random() < 0.85:
        return clean + grain, noise
    widths = rng.uniform(0.3, 1.1) * rng.permutation([1, rng.choice([1, 1, 0])])
    taps = [np.exp(-0.5 * (np.arange(-3, 4) / (width or 0.01)) ** 2) for width in widths]
    if rng.random() < 0.25:  # sharpened
        taps = [np.array([-1, 1 / (0.4 * width or 0.01), -1]) for width in widths]
    for axis, one in enumerate(taps, 1):
        one /= np.linalg.norm(one)
        grain = ndimage.correlate1d(grain, one, axis, mode="wrap")
    return clean + grain, noise.filtered(np.outer(*(np.correlate(one, one, "full") for one in taps)))
