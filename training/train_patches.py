"""Fit the network of the patch method, and write src/stokesbtd/recovery/network.npz."""

from dataclasses import replace

import numpy as np
import scenes
import torch
from descent import descend, parse
from patch_model import WINDOW, Network

from stokesbtd.core.instrument import Instrument
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement
from stokesbtd.recovery.network import REACH, WEIGHTS, run_network
from stokesbtd.recovery.patches import filter_patches
from stokesbtd.recovery.pixelwise import least_squares
from stokesbtd.recovery.refinement import network_inputs

PADDED = scenes.SIDE + 2 * REACH
COLUMNS = {"moved": 4, "context": 8, "weakness": 4, "wanted": 4, "weights": 4, "counted": 4}
LONE_WEIGHT = 5.0  # erasing an object is worse than leaving noise
HELD = 0.94  # in each axis; a Stokes parameter mixes several, and its interval then holds about 95%


def inputs_and_targets(rng, measured):
    """Planes of one scene: (2, 4, H, W) for the windows, and a dictionary of COLUMNS."""
    truth, lone, matrix, noise = scenes.draw(rng, measured)
    frames, noise = scenes.expose(rng, truth, matrix, noise)
    # Estimates of the noise are a little off, or far too high where detail passes for noise. Users' guesses are too.
    misjudged = np.exp(0.03 * rng.standard_normal() if rng.random() < 0.75 else rng.uniform(-0.3, 1.4))
    measurement = Measurement(frames, Instrument(matrix)).with_frames(frames)
    noise = replace(noise, gain=noise.gain * misjudged, floor=noise.floor * misjudged)
    [filtered] = filter_patches(least_squares(measurement)[None], [replace(measurement, noise=noise)])
    channels, size = filtered.channels, len(truth)
    steps, context = network_inputs(filtered, filtered.wide_view(), slice(0, scenes.SIDE))

    pixels = filtered.cleaned.reshape(size, -1)
    lost = mix(channels.from_stokes, truth).reshape(size, -1) - pixels
    wanted = channels.to_local(pixels, lost[None])[0][0]
    axes = channels.from_local(pixels, np.eye(size)[..., None] * np.ones(pixels.shape[1]))
    # Each scene counts by its relative error, in Stokes parameters and in deviations of the noise alike.
    weights = np.sum((np.linalg.inv(channels.from_stokes) @ axes) ** 2, axis=1)
    weights = weights / np.mean(np.sum(weights * wanted**2, axis=0)) + 0.5
    weights *= np.where(lone.ravel(), LONE_WEIGHT, 1)

    def planes(values):
        image = np.broadcast_to(values, pixels.shape).reshape(truth.shape)
        return np.pad(image, [(0, 4 - size), (REACH, REACH), (REACH, REACH)])

    steps = np.pad(steps, [(0, 0), (0, 4 - size), (0, 0), (0, 0)])
    columns = steps[2], context, planes(channels.weakness[:, None]), planes(wanted), planes(weights), planes(1)
    return steps[:2], np.concatenate(columns, dtype=np.float32)


def make_examples(rng, measured, count):
    """One row for each pixel."""
    steps = np.empty((count, PADDED, PADDED, 4, 2), np.float32)
    rest = np.empty((count, PADDED, PADDED, sum(COLUMNS.values())), np.float32)
    for n in range(count):
        windowed, columns = inputs_and_targets(rng, measured)
        steps[n], rest[n] = windowed.transpose(2, 3, 1, 0), columns.transpose(1, 2, 0)
    return torch.from_numpy(steps.reshape(-1, 8)), torch.from_numpy(rest.reshape(count * PADDED**2, -1))


def batch(steps, rest, places, turn):
    """The windows and the columns of some pixels, in one of the eight symmetries of a square."""
    down, across = torch.from_numpy(np.indices((2 * REACH + 1,) * 2).reshape(2, -1) - REACH)
    down, across, columns = down * (1 - 2 * (turn & 1)), across * (1 - (turn & 2)), rest[places]
    if turn & 4:
        down, across = across, down
        columns[:, [7, 8]] = columns[:, [8, 7]]  # the noise's correlation along rows and along columns
    return steps.index_select(0, (places[:, None] + down * PADDED + across).ravel()), columns


def predict(network, windows, columns):
    moved, context, weakness, *_ = columns.split(list(COLUMNS.values()), 1)
    return network(windows.view(-1, WINDOW, 4, 2).permute(0, 2, 3, 1), moved, context, weakness)


def loss(network, windows, columns, odds):
    """The squared error of the change, and a loss that is least where 1.96 errors hold the share HELD of the rest."""
    *_, wanted, weights, counted = columns.split(list(COLUMNS.values()), 1)
    change, spread = predict(network, windows, columns)
    squares = (change - wanted) ** 2
    beyond = torch.log(squares.detach() / 1.96**2 + 1e-12) - spread
    missed = torch.maximum(HELD * beyond, (HELD - 1) * beyond) * counted
    return ((weights * squares + 0.4 * missed).sum(1) / odds).mean()


def fit(network, steps, rest, rng, n_steps):
    *_, wanted, weights, counted = rest.split(list(COLUMNS.values()), 1)
    odds = ((weights * wanted**2).sum(1) + 0.3).sqrt() * counted[:, 0]  # rare large errors are drawn more often
    odds /= odds.mean()
    compiled = torch.compile(loss)

    def loss_of(places, step):
        return compiled(network, *batch(steps, rest, places, step % 8), odds[places])

    descend(network, loss_of, odds, rng, n_steps, 1e-2)


def check_kernel(network, steps, rest):
    """The product's kernel must compute what was trained."""
    first = int(torch.nonzero(rest[:, -1])[0]) // PADDED**2 * PADDED**2  # of a scene with four parameters
    places = first + PADDED * 50 + torch.arange(REACH, PADDED - REACH)
    expected = torch.stack(predict(network, *batch(steps, rest, places, 0))).detach().numpy()
    windowed = steps[first : first + PADDED**2].numpy().reshape(PADDED, PADDED, 4, 2).transpose(3, 2, 0, 1)
    columns = rest[first : first + PADDED**2].numpy().T.reshape(-1, PADDED, PADDED)
    inputs = np.concatenate([windowed, columns[None, :4]]), columns[4:12], columns[12:16, 50, 50]
    found = np.array(run_network(*map(np.ascontiguousarray, inputs)))[:, :, 50, REACH:-REACH]
    np.testing.assert_allclose(found.transpose(0, 2, 1), expected, atol=1e-3)


def main():
    measured, n_examples, n_steps = parse(__doc__, examples=2500, steps=55_000)
    rng = np.random.default_rng(0)
    steps, rest = make_examples(rng, measured, n_examples)
    network = Network()
    fit(network, steps, rest, rng, n_steps)
    network.save(WEIGHTS)
    check_kernel(network, steps, rest)


if __name__ == "__main__":
    main()
