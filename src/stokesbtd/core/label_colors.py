"""The colours of labels, which figures and label images share."""

from colorsys import hls_to_rgb

import numpy as np

from stokesbtd.runtime import limits

# Matplotlib's usual ten, written out because importing it takes longer than saving results.
_FIRST = "000000 1f77b4 ff7f0e 2ca02c d62728 9467bd 17becf e377c2 bcbd22 8c564b 7f7f7f"
_GOLDEN = 0.381966  # of a turn: successive hues stay far apart

# RGB in [0, 1]. Row 0 is for pixels without data, row r for state r.
LABEL_COLORS = np.array(
    [np.array([*bytes.fromhex(code)]) / 255 for code in _FIRST.split()]
    + [hls_to_rgb(index * _GOLDEN % 1, (0.3, 0.65)[index % 2], 0.6) for index in range(limits.MAX_STATES - 10)]
)
