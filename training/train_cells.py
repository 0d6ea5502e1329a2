"""Fit the second stage of demosaicing, and write src/stokesbtd/recovery/cell_network.npz."""

import numpy as np
import scenes
import torch
from descent import descend, parse
from torch import nn

import stokesbtd as sb
from stokesbtd.core.measurement import Measurement
from stokesbtd.recovery.cell_network import REACH, WEIGHTS, cell_features, cell_phases
from stokesbtd.recovery.interpolation import interpolate
from stokesbtd.recovery.mosaic import Mosaic

WIDTH = 64
CELL = sb.instruments.linear([90, 45, 135, 0]).matrix
CORNERS = np.tile([[0, 1], [2, 3]], (scenes.SIDE // 2, scenes.SIDE // 2))
ESTIMATED = 1 - torch.eye(4).reshape(16)  # of the four frames at four pixels, all but those that were measured


def photograph(rng, measured):
    """Four frames of full size."""
    kind = rng.choice(["real", "leaves", "lone"], p=[0.75, 0.13, 0.12])
    if kind == "lone":
        detail = scenes.blur(scenes.lone_detail(rng, 3), rng.choice([0, 0.6, 1]))
        stokes = sb.project_to_cone(scenes.plain(rng, 3) + scenes.log_uniform(rng, 0.3, 20) * detail)
    else:
        stokes = scenes.real(rng, measured[rng.integers(len(measured))], 3) if kind == "real" else scenes.leaves(rng, 3)
        stokes = scenes.blur(stokes, rng.uniform(0.4, 1) * (rng.random() < 0.25))
    return np.tensordot(CELL, np.rot90(stokes, rng.integers(4), (1, 2))[:, :: rng.choice([1, -1])], 1)


def rows_of_scene(rng, measured):
    """For each cell: its features, and then its contrast and the change wanted, both over the scene's error."""
    truth = photograph(rng, measured)
    raw = truth[CORNERS, *np.indices(CORNERS.shape)]
    treatment = rng.choice(["clean", "noisy", "denoised"], p=[0.4, 0.2, 0.4])
    deviation = scenes.log_uniform(rng, 0.003, 0.1) * raw.mean() * (treatment != "clean")
    raw += deviation * rng.standard_normal(raw.shape)
    if treatment == "denoised":
        measurement = Measurement(raw[None], sb.instruments.mosaic()).with_frames(raw[None])
        raw = Mosaic(measurement).denoised_samples(sb.Noise(floor=deviation**2)).image
    frames = interpolate(raw, [(1, 1), (0, 1), (0, 0), (1, 0)], thorough=False)[[2, 1, 3, 0]].astype(np.float32)
    features, contrast = cell_features(cell_phases(frames))
    lost = (truth - frames)[:, REACH:-REACH, REACH:-REACH]
    wanted = np.array([lost[:, i::2, j::2] for i, j in np.ndindex(2, 2)]).reshape(16, -1)
    error = np.sqrt(np.mean(lost**2) + 1e-6 * raw.mean() ** 2)
    return np.vstack([features, contrast / error, wanted / error], dtype=np.float32).T


def main():
    measured, n_examples, n_steps = parse(__doc__, examples=2500, steps=60_000)
    rng = np.random.default_rng(0)
    rows = torch.from_numpy(np.ascontiguousarray(np.vstack([rows_of_scene(rng, measured) for _ in range(n_examples)])))
    layers = [nn.Linear(*shape) for shape in ((rows.shape[1] - 17, WIDTH), (WIDTH, WIDTH), (WIDTH, WIDTH), (WIDTH, 16))]
    network = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])

    def loss(picked, _):
        features, contrast, wanted = rows[picked].tensor_split([-17, -16], 1)
        squares = ((network(features) * contrast - wanted) ** 2 * ESTIMATED).sum(1)
        return ((squares + 1) ** 0.8).mean()  # a few hopeless cells must not lead

    descend(network, loss, ((rows[:, -16:] ** 2).sum(1) + 2).sqrt(), rng, n_steps, 3e-3, batch=2048)
    weights = [torch.hstack([layer.weight, layer.bias[:, None]]).detach() for layer in layers]
    weights[-1] *= ESTIMATED[:, None]
    np.savez(WEIGHTS, *(layer.numpy() for layer in weights))


if __name__ == "__main__":
    main()
