"""Fit the demosaicing network of the mono or the colour sensor, and write its weights to src/stokesbtd/recovery."""

import argparse

import numpy as np
import torch
from cell_model import Filter, Network
from descent import Orthogonalized, schedule
from photographs import TO_CORNERS, photograph
from scenes import SIDE, log_uniform

import stokesbtd as sb
from stokesbtd.core.settings import resolve
from stokesbtd.prepare.door import measure
from stokesbtd.recovery.cell_network import channel_pattern, network_inputs, weights_file
from stokesbtd.recovery.mosaic import Mosaic

# The period of the pattern, the width of the network, its blocks of two layers, and the side of a crop.
SENSORS = {"mono": (2, 24, 6, 64), "colour": (4, 80, 3, 80)}
BATCH, RIM = 12, 4
POWER = 0.2  # of a crop's mean squared error: crops count nearly alike, as their decibels do
AS_THEY_ARE = resolve({"saturation": None, "check_order": False}, method="pinv", segment=False)


def example(rng, measured, period):
    """The samples, what denoising took from them, and the true channels."""
    truth = photograph(rng, measured, period - 1).reshape(-1, SIDE, SIDE)
    own = np.tile(channel_pattern(period), (SIDE // period, SIDE // period))
    raw = samples = truth[own, *np.indices(own.shape)]
    if rng.random() < 0.55:
        variance, shot = log_uniform(rng, 0.005, 0.4) ** 2, rng.choice([0, 0, 0.5, 0.95])
        noise = sb.Noise(shot * variance, (1 - shot) * variance)
        raw = raw + np.sqrt(noise.variance(raw)) * rng.standard_normal(raw.shape)
        assumed = noise.filtered([[log_uniform(rng, 0.8, 1.4)]])
        mosaic = Mosaic(measure(raw, sb.instruments.mosaic(bayer="rggb" if period == 4 else None), AS_THEY_ARE))
        samples = mosaic.denoised_samples([assumed] * (period - 1)).image
    return np.array([samples, raw - samples, *truth], np.float32)


def crops(rng, examples, period, side):
    corners = period * rng.integers((SIDE - side) // period + 1, size=(BATCH, 2))
    picked = zip(rng.integers(len(examples), size=BATCH), corners, strict=True)
    batch = np.array([examples[n][:, top : top + side, left : left + side] for n, (top, left) in picked])
    if rng.random() < 0.5:
        transposed = [0, 1, *(first + corner for first in range(2, batch.shape[1], 4) for corner in (0, 2, 1, 3))]
        return torch.from_numpy(batch[:, transposed]).mT
    return torch.from_numpy(batch)


def errors(model, batch, period):
    """For each crop, the mean squared errors of the brightness, of the polarization, and of the rest."""
    places = torch.pixel_unshuffle(batch, period).unflatten(1, (-1, period**2))
    found = model(*map(torch.from_numpy, network_inputs(places[:, 0].numpy(), places[:, 1].numpy())))
    places = places[..., 1:-1, 1:-1]
    is_measured = torch.tensor(np.arange(found.shape[1])[:, None] == channel_pattern(period).ravel())
    is_kept = is_measured[..., None, None] & ~places[:, 1:2].flatten(1).any(1).view(-1, 1, 1, 1, 1)
    rim = RIM // period
    lost = (torch.where(is_kept, places[:, :1], found) - places[:, 2:])[..., rim:-rim, rim:-rim]
    parts = torch.tensor(TO_CORNERS.T, dtype=torch.float32) @ lost.reshape(len(batch), period - 1, 4, -1)
    squares = parts.square().mean((1, 3))
    return torch.stack([squares[:, 0], squares[:, 1:3].sum(1), squares[:, 1:].sum(1)], 1)


def fit(model, examples, sensor, n_steps, rng):
    period, _, _, side = SENSORS[sensor]
    inner = [weights for name, weights in model.named_parameters() if name.startswith("blocks")]
    outer = [weights for name, weights in model.named_parameters() if not name.startswith("blocks")]
    optimizers = {torch.optim.Adam(outer, betas=(0.9, 0.99), fused=True): 2e-3}
    optimizers |= {Orthogonalized(inner): 0.005} if inner else {}
    schedules = [schedule(optimizer, rate, n_steps) for optimizer, rate in optimizers.items()]
    for _ in range(n_steps):
        model.zero_grad()
        losses = (errors(model, crops(rng, examples, period, side), period) + 3e-6) ** POWER / POWER
        (losses * torch.tensor([1, 1.3, 0.2])).mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        for stepper in (*optimizers, *schedules):
            stepper.step()
    return [weights.detach().numpy().astype(np.float32) for weights in model.layers()]


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("sensor", choices=SENSORS)
    options.add_argument("photographs", nargs="+", help=".npy files of (4, B, H, W) frames at 0, 45, 90, 135 degrees")
    options.add_argument("--examples", type=int, default=10_000)
    options.add_argument("--steps", type=int, default=60_000)
    args = options.parse_args()
    period, width, n_blocks, _ = SENSORS[args.sensor]
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    measured = [frames for path in args.photographs if (frames := np.load(path, "r")).shape[1] >= period - 1]
    examples = [example(rng, measured, period) for _ in range(args.examples)]
    layers = {"network": fit(Network(period, width, n_blocks), examples, args.sensor, args.steps, rng)}
    if period == 4:
        clean = [one for one in examples if not one[1].any()]
        layers["filter"] = fit(Filter(period), clean, args.sensor, args.steps // 10, rng)
    np.savez(weights_file(period), **{f"{name}{n}": one for name, each in layers.items() for n, one in enumerate(each)})


if __name__ == "__main__":
    main()
