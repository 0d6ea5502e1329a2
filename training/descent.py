"""How the networks descend."""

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
    rates = schedule(optimizer, rate, n_steps)
    for step in range(n_steps):
        optimizer.zero_grad()
        loss(order[step * batch % (len(order) - batch) :][:batch], step).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        rates.step()


def schedule(optimizer, rate, n_steps):
    return torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, n_steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )


class Orthogonalized(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024) for convolutions of one shape: momentum whose singular values are all set near 1."""

    def __init__(self, layers):
        super().__init__(layers, {"lr": 0})
        self.momentum = 0

    @torch.no_grad()
    def step(self):
        [group] = self.param_groups
        slopes = torch.stack([weights.grad.flatten(1) for weights in group["params"]])
        self.momentum = 0.95 * self.momentum + 0.05 * slopes
        steps = slopes.lerp(self.momentum, 0.95)
        steps /= steps.norm(dim=(1, 2), keepdim=True) + 1e-12
        for _ in range(5):  # Newton-Schulz
            gram = steps @ steps.mT
            steps = 3.4445 * steps + (2.0315 * gram @ gram - 4.775 * gram) @ steps
        for weights, step in zip(group["params"], steps, strict=True):
            weights.mul_(1 - 0.01 * group["lr"]).sub_(step.view(weights.shape), alpha=group["lr"])
