"""The network of stokesbtd.recovery.network for PyTorch. A sample has 4 axes, the last being 0 for 3 parameters."""

import numpy as np
import torch
from torch import nn

from stokesbtd.recovery.network import FILTERS, REACH

WINDOW = (2 * REACH + 1) ** 2
WIDTH = 32


def share(energy, half):
    return energy / (energy + half)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = nn.Linear(2 * WINDOW + 1, FILTERS, bias=False)
        self.first = nn.Linear(3 * FILTERS + 14, WIDTH)
        self.second = nn.Linear(WIDTH, WIDTH)
        self.last = nn.Linear(WIDTH, 2 * FILTERS + 8)
        with torch.no_grad():
            self.filters.weight[0] = 0
            self.filters.weight[0, WINDOW // 2] = 0.5  # the pixel's own residual, which a point source needs
            self.last.weight *= 0.1
            self.last.bias[:] = 0
            self.last.bias[2 * FILTERS : 2 * FILTERS + 2] = -2

    def forward(self, windows, moved, context, weakness):
        """`windows` is (N, 4, 2, WINDOW), `context` (N, 8), and the others and both results (N, 4)."""
        responses = self.filters(torch.cat([windows.flatten(2), moved[..., None]], 2))
        energies = (windows**2).mean(3)
        bright, polarized = energies[:, 0], energies[:, 1:].sum(1) / (2 + context[:, 5:6])
        signed = responses[:, 0] / torch.sqrt(responses[:, 0] ** 2 + 4)
        features = [signed, signed**2, share((responses[:, 1:] ** 2).sum(1), 4)]
        features += [2 * share(part[:, :1], 1) - 1 for part in (bright, polarized)]
        features += [share(bright[:, 1:], half) for half in (0.02, 2)]
        features += [share(polarized[:, 1:], half) for half in (0.002, 0.2)]
        gates = self.last(self.second(self.first(torch.cat([*features, context], 1)).relu()).relu())

        extras = gates[:, 2 * FILTERS :, None].unbind(1)
        excess = torch.sqrt((energies[:, 1:, 1] + 1e-4) / (polarized[:, 1:] + 1e-4)) - 1
        brightening = (gates[:, :FILTERS] * responses[:, 0]).sum(1, keepdim=True)
        polarizing = (gates[:, None, FILTERS : 2 * FILTERS] * responses[:, 1:]).sum(2)
        polarizing = polarizing * (1 + extras[2] * excess + extras[3] * weakness[:, 1:])
        spread = extras[1] + extras[4] * excess + extras[5] * weakness[:, 1:]
        return torch.cat([brightening, polarizing], 1), torch.cat([extras[0], spread], 1)

    def save(self, path):
        layers = {}
        for name, layer in self.named_children():
            bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
            layers[name] = torch.vstack([layer.weight.T, bias]).detach().numpy().copy()
        np.savez(path, **layers)
