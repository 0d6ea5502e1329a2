"""What the two trainings share: the command line, and the descent."""

import argparse

import numpy as np
import torch


def parse(description, examples, steps):
    """The real Stokes images, the number of scenes to make of them, and the number of steps."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("scenes", nargs="+", help=".npz files, each with a nearly noise-free `stokes` image")
    options.add_argument("--examples", type=int, default=examples)
    options.add_argument("--steps", type=int, default=steps)
    args = options.parse_args()
    torch.manual_seed(0)
    return [np.load(path)["stokes"] for path in args.scenes], args.examples, args.steps


def descend(network, loss, odds, rng, n_steps, rate, batch=4096):
    """Minimize `loss(rows, step)`. Each row is drawn in proportion to its `odds`."""
    draws = rng.poisson(3 * odds.numpy() / float(odds.mean()))
    order = torch.from_numpy(rng.permutation(np.repeat(np.arange(len(odds)), draws)))
    optimizer = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, n_steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    for step in range(n_steps):
        optimizer.zero_grad()
        loss(order[step * batch % (len(order) - batch) :][:batch], step).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
