"""What `recovery/cell_network.py` runs, for PyTorch. Both models give (N, channels, places, rows, columns)."""

import torch
from torch import nn

from stokesbtd.recovery.cell_network import channel_pattern


def blind_to_flats(weights, period, n_kinds):
    """First filters that sum to 0 over each channel of the first `n_kinds` kinds of input."""
    own = channel_pattern(period).ravel()
    same = torch.tensor(own[:, None] == own, dtype=torch.float32)
    means = weights.mean((2, 3)).unflatten(1, (-1, period**2)) @ (same / same.sum(0))
    return weights - (means * (torch.arange(means.shape[1]) < n_kinds)[:, None]).flatten(1)[..., None, None]


class Network(nn.Module):
    def __init__(self, period, width, n_blocks):
        super().__init__()
        self.period = period

        def layer():
            return nn.Conv2d(width, width, 3, padding=1, bias=False)

        self.first = nn.Conv2d(3 * period**2, width, 3, bias=False)
        self.blocks = nn.ModuleList(nn.Sequential(layer(), nn.ReLU(), layer()) for _ in range(n_blocks))
        self.last = nn.Conv2d(width, (channel_pattern(period).max() + 2) * period**2, 1, bias=False)
        self.last.weight.data *= 0.1
        self.to(memory_format=torch.channels_last)

    def layers(self):
        return [blind_to_flats(self.first.weight, self.period, 2), *self.blocks.parameters(), self.last.weight]

    def forward(self, inputs, means, shares):
        trunk = torch.conv2d(inputs.contiguous(memory_format=torch.channels_last), self.layers()[0])
        with torch.autocast("cpu"):  # the light's level is gone, so 16 bits are enough from here
            trunk = trunk.bfloat16()
            for block in self.blocks:
                trunk = trunk + block(trunk)
            changes = self.last(trunk)
        changes = changes.float().unflatten(1, (-1, self.period**2))
        return means[:, :, None, 1:-1, 1:-1] + changes[:, :-1] + shares[:, :, None, 1:-1, 1:-1] * changes[:, -1:]


class Filter(nn.Module):
    def __init__(self, period):
        super().__init__()
        self.period = period
        self.weights = nn.Parameter(torch.zeros((channel_pattern(period).max() + 1) * period**2, period**2, 3, 3))

    def layers(self):
        return [blind_to_flats(self.weights, self.period, 1)]

    def forward(self, inputs, means, _):
        changes = torch.conv2d(inputs[:, : self.period**2], self.layers()[0])
        return means[:, :, None, 1:-1, 1:-1] + changes.unflatten(1, (-1, self.period**2))
