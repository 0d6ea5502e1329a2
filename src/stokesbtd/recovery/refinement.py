"""The last step of the patch method. A patch with no look-alike is shrunk as noise, so lone detail is put back."""

from dataclasses import dataclass

import numpy as np

from stokesbtd.core.correlation import REACH as LAGS
from stokesbtd.core.correlation import as_table
from stokesbtd.core.pooling import box_sums, cell_sums
from stokesbtd.recovery.groups import least_variance
from stokesbtd.recovery.local_axes import Channels
from stokesbtd.recovery.network import REACH, run_network
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.lanes import LANES
from stokesbtd.runtime.threads import parallel_map, row_bands

_BAND_PIXELS, _FEWEST_ROWS = 2**14, 24
_CELL, _CELLS = 8, 5  # the wide view is a square of 5 x 5 cells
_LONE = 12.0  # a larger squared residual is lone detail, and says nothing of the grain
# Added to the variance's logarithm, so that 95% intervals hold about that on real scenes: always, and for each unit of
# an axis's weakness.
_CALIBRATION, _WEAK_CALIBRATION = -0.17, 0.2
_SHARING_POWER = -0.4  # of the number of bands
_TRAINED_CORRELATION = -0.6, 0.85
_MOST_DETAIL = 10.0  # deviations of the noise: stronger edges all look alike, so the change is never far above noise


@dataclass(frozen=True)
class Filtered:
    """(K, H, W) images in `channels`: as measured, and after each pass."""

    channels: Channels
    noisy: np.ndarray
    pilot: np.ndarray
    cleaned: np.ndarray
    support: np.ndarray  # (H, W): the summed weights of the groups that hold a pixel
    gaps: np.ndarray | None = None  # (H, W), true where a pixel lacks a sample, so that `noisy` is partly a guess

    def wide_view(self) -> np.ndarray:
        """How far the residual passes the noise around each cell, in the first channel and in the others.

        Grain that is too faint to see in a window still shows here.
        """
        height, width = self.support.shape
        noise, gathered = self.channels.noise, float(self.channels.basis[:, 0].sum())

        def pool(cell_rows: slice) -> np.ndarray:
            rows = slice(cell_rows.start * _CELL, cell_rows.stop * _CELL)
            cleaned = self.cleaned[:, rows]
            variance = noise.variance(cleaned[0] / gathered) + least_variance(noise.gain)
            excess = np.minimum((self.noisy[:, rows] - cleaned) ** 2 / variance, _LONE) - 1
            if self.gaps is not None:
                excess *= ~self.gaps[rows]
            return cell_sums(np.array([excess[0], excess[1:].mean(axis=0)]), _CELL) / _CELL**2

        cells = np.concatenate(parallel_map(pool, row_bands(-(-height // _CELL), _CELL * width, 2**16)), axis=1)
        return np.tanh(4 * box_sums(cells, _CELLS) / box_sums(np.ones_like(cells[0]), _CELLS))


def refine(filtered: Filtered, n_bands: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The final image, which takes the pilot's place in memory, and the variance of its error in local axes.

    A band that was filtered with others has less error left than the network expects.
    """
    channels, cleaned, result = filtered.channels, filtered.cleaned, filtered.pilot
    size, height, width = cleaned.shape
    variances, wide = np.empty_like(cleaned), filtered.wide_view()
    calibration = (_CALIBRATION + _WEAK_CALIBRATION * channels.weakness.clip(max=2))[:, None, None]
    error_left = n_bands**_SHARING_POWER
    calibration[1:] += np.log(error_left)

    def refine_band(rows: slice) -> None:
        inside = np.s_[:, REACH:-REACH, REACH : REACH + width]
        change, spread = run_network(*network_inputs(filtered, wide, rows), channels.weakness)
        change = channels.from_local(cleaned[:, rows].reshape(size, -1), change[inside].reshape(1, size, -1))
        np.add(cleaned[:, rows], error_left * change.reshape(size, -1, width), out=result[:, rows])
        np.exp(spread[inside] + calibration, out=variances[:, rows])

    parallel_map(refine_band, row_bands(height, width, max(_BAND_PIXELS, _FEWEST_ROWS * width)))
    return result, variances


def network_inputs(filtered: Filtered, wide: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """The steps and the context of some rows, with a rim that is 0 beyond the image."""
    size, height, width = filtered.cleaned.shape
    top, bottom = max(rows.start - REACH, 0), min(rows.stop + REACH, height)
    steps = np.zeros((3, size, bottom - top, width), np.float32)
    own = slice(rows.start - top, rows.stop - top)  # other threads overwrite the rest of the pilot
    np.subtract(filtered.noisy[:, top:bottom], filtered.cleaned[:, top:bottom], out=steps[0])
    if filtered.gaps is not None:
        steps[0] *= ~filtered.gaps[top:bottom]
    _detail(filtered.cleaned, top, steps[1])
    np.subtract(filtered.cleaned[:, rows], filtered.pilot[:, rows], out=steps[2, :, own])
    pixels = filtered.cleaned[:, top:bottom].reshape(size, -1)
    local, (light, skew) = filtered.channels.to_local(pixels, steps.reshape(3, size, -1))
    local[1] /= np.sqrt(1 + np.einsum("kn,kn->n", local[1], local[1]) / _MOST_DETAIL**2)

    shape = rows.stop - rows.start + 2 * REACH, max(width, LANES) + 2 * REACH
    inside = np.s_[..., top - rows.start + REACH : bottom - rows.start + REACH, REACH : REACH + width]
    padded, context = np.zeros((3, size, *shape), np.float32), np.zeros((8, *shape), np.float32)
    padded[inside] = local.reshape(steps.shape)
    context[0][inside] = (1 / np.sqrt(1 + light / 8)).reshape(-1, width)
    context[1][inside] = np.minimum(skew, 2).reshape(-1, width)
    context[2][inside] = 1 / np.sqrt(1 + filtered.support[top:bottom])
    correlation = as_table(filtered.channels.noise.correlation).clip(*_TRAINED_CORRELATION)
    context[3], context[4], context[5] = correlation[LAGS, LAGS + 1], correlation[LAGS + 1, LAGS], size - 3
    context[6:][inside] = wide[:, np.arange(top, bottom) // _CELL].repeat(_CELL, axis=2)[..., :width]
    return padded, context


def fine_detail(image: np.ndarray, rows: slice) -> np.ndarray:
    """Some rows of a (K, H, W) image, less the mean of the 3 x 3 pixels around each."""
    detail = np.empty(image[:, rows].shape, np.float32)
    _detail(image, rows.start, detail)
    return detail


@kernel
def _detail(image: np.ndarray, top: int, detail: np.ndarray) -> None:
    size, height, width = image.shape
    sums = np.empty(width + 2, image.dtype)
    for c in range(size):
        for i in range(detail.shape[1]):
            row = top + i
            above, here, below = image[c, max(row - 1, 0)], image[c, row], image[c, min(row + 1, height - 1)]
            for j in range(width):
                sums[j + 1] = above[j] + here[j] + below[j]
            sums[0], sums[-1] = sums[1], sums[-2]
            for j in range(width):
                detail[c, i, j] = here[j] - (sums[j] + sums[j + 1] + sums[j + 2]) * np.float32(1 / 9)
