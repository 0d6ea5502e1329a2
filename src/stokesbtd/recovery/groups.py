"""Denoise groups of similar patches by a block-term decomposition of each.

A group is a tensor of (channel, member, pixel). Whitened and turned to its own principal axes, it is a sum of
rank-(L, L, 1) terms: one polarization state times one (member, pixel) matrix. Each matrix T has its singular values
shrunk, without an SVD, by rational functions of its 16 x 16 Gram matrix.

Bands are first turned to their own principal axes, so that what they share is denoised once, with all their light.

Matrices are flat float32 arrays with rows of 16. A band holds 4 of them, the last being zero for 3 channels.
"""

import numpy as np

from stokesbtd.recovery.matching import MEMBERS
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, add_patch, entry, load, load_patch, splat, store, total
from stokesbtd.runtime.memory import aligned

_TERM = MEMBERS * LANES
_BAND = 4 * _TERM
_SQUARE = LANES * LANES
MOST_BANDS = 4  # in one group

# Variances, in units of the noise's.
_CUT = 4.25  # of a principal component of noisy patches; those of pure noise reach (1 + sqrt(16 / 20))^2 = 3.6
_EMPTY_NOISY = 1.12  # a term of noisy patches that is weaker is dropped
_EMPTY_PILOT = 0.01  # and so is a term whose pilot is weaker

_SHARPENINGS = 3  # how abruptly components are cut
_SHADING = 5e-4  # the relative variance of brightness that is expected even where noise hides it
_LEAST_FREEDOM = 2.5  # counted for a group that keeps only its mean, or flat groups would outvote all others
_DIM = 0.1  # deviations of light, below which a group shows no state
_ROUNDING = 1e-4  # a ridge relative to a term's variance, which keeps its inverse within float32


def filter_groups(
    noisy: np.ndarray,
    pilot: np.ndarray | None,
    groups: np.ndarray,
    bases: np.ndarray,
    lines: np.ndarray,
    covariance: np.ndarray | None = None,
) -> np.ndarray:
    """Denoise the groups of an image: by a threshold or, given a pilot estimate, by a Wiener filter.

    The image has the K channels of each of B bands in turn. A band's frames are its (M, K) basis times its channels,
    and its line is the gain and the floor of their variance. That variance times the 16 x 16 `covariance` relates
    the pixels of a patch; None means white noise. Returns planes with the weighted sums of the denoised patches,
    and one with the sums of the weights.
    """
    sums = np.zeros((len(noisy) + 1, *noisy.shape[1:]), np.float32)
    stacks = aligned((3, MOST_BANDS * _BAND))
    squares = aligned((6, _SQUARE))
    squares[0] = np.eye(LANES).ravel()
    white = covariance is None
    if covariance is not None:
        root = np.linalg.cholesky(covariance).T
        squares[4], squares[5] = np.linalg.inv(root).ravel(), root.ravel()
    guided = pilot is not None
    algebra = np.zeros((8 + MOST_BANDS, 4, 4))
    guide = noisy if pilot is None else pilot
    turn = algebra[6] if len(bases) > 1 else None  # what only bands need is then not compiled
    _filter(noisy, guide, guided, white, groups, bases, lines, stacks, squares, algebra, turn, sums)
    weights = sums[-1].reshape(-1)  # so far only at each patch's corner
    for step in (1, 2, noisy.shape[2], 2 * noisy.shape[2]):
        weights[step:] += weights[:-step]
    return sums


@kernel
def _filter(
    noisy: np.ndarray,
    pilot: np.ndarray,
    guided: bool,
    white: bool,
    groups: np.ndarray,
    bases: np.ndarray,
    lines: np.ndarray,
    stacks: np.ndarray,
    squares: np.ndarray,
    algebra: np.ndarray,
    turn: np.ndarray | None,
    sums: np.ndarray,
) -> None:
    (n_bands, _, size), (_, height, width) = bases.shape, noisy.shape
    patches, pilots, scratch = stacks[0], stacks[1] if guided else stacks[0], stacks[2]
    whitening, colouring = squares[4], squares[5]
    states, means, levels, roots = algebra[2], algebra[4], algebra[5], algebra[8:]
    at_corners = sums[-1].reshape(-1)
    for g in range(len(groups)):
        for b in range(n_bands):
            # The pilot's means are the better ones: it has seen the coarser scales.
            _gather(pilot, b * size, size, groups[g], means[b], True, pilots[b * _BAND :])
            if guided:
                _gather(noisy, b * size, size, groups[g], means[b], False, patches[b * _BAND :])
            if not white:
                _transform(pilots[b * _BAND :], size, whitening, scratch[:_TERM])
                if guided:
                    _transform(patches[b * _BAND :], size, whitening, scratch[:_TERM])
            _noise_root(bases[b], means[b], lines[b, 0], lines[b, 1], roots[b])
        if turn is not None:
            _turn_bands(stacks[: 1 + guided], n_bands, size, algebra)
        freedom = _LEAST_FREEDOM
        for b in range(n_bands):
            for i in range(4):
                for j in range(4):
                    states[i, j] = roots[0, i, j] if n_bands == 1 else i == j
            level = means[0] if n_bands == 1 else levels[b]
            freedom += _shrink(
                patches[b * _BAND :], pilots[b * _BAND :], guided, size, level, scratch, squares, algebra
            )
        if turn is not None:
            for c in range(size):
                _mix(patches[c * _TERM :], _BAND, n_bands, turn)
        weight = np.float32(n_bands**0.5 / freedom)  # the less noise a group keeps, the more it counts
        for member in groups[g]:
            at_corners[member] += weight
        for b in range(n_bands):
            cleaned = patches[b * _BAND :]
            if turn is not None:
                _mix(cleaned, _TERM, size, roots[b])
            if not white:
                _transform(cleaned, size, colouring, scratch[:_TERM])
            for c in range(size):
                plane, offset = (b * size + c) * height * width, splat(weight * means[b, c])
                for member in range(MEMBERS):
                    patch = weight * load(cleaned, c * _TERM + member * LANES) + offset
                    add_patch(sums, plane + groups[g, member], width, patch)


@inner
def _turn_bands(stacks: np.ndarray, n_bands: int, size: int, algebra: np.ndarray) -> None:
    """Whiten each band, with its first channel along its own state. Then turn to the bands' axes in the last stack.

    `roots` and `turn` lead back. `levels` are the means in the new axes.
    """
    moments, analysis, means, levels, turn = algebra[0], algebra[1], algebra[4], algebra[5], algebra[6]
    light, mirror, roots = algebra[7, 0], algebra[7, 1], algebra[8:]
    for b in range(n_bands):
        _invert_lower(roots[b], analysis)
        for c in range(4):
            mirror[c] = _dot(analysis[c], means[b])
        mirror[0] = max(mirror[0], 0.0) + _DIM
        light[b] = -np.sqrt(_dot(mirror, mirror))
        mirror[0] -= light[b]
        _reflect(roots[b], mirror)
        _reflect(analysis.T, mirror)
        for s in range(len(stacks)):
            _mix(stacks[s, b * _BAND :], _TERM, size, analysis)
    _second_moments(stacks[-1], _BAND, size * _TERM, moments)
    for i in range(4):
        for j in range(4):
            moments[i, j] += _SHADING * light[i] * light[j] / size
            analysis[i, j] = turn[i, j] = i == j
    _diagonalize(moments, n_bands, analysis, turn)
    for b in range(n_bands):
        levels[b, 0] = _dot(analysis[b], light)
    for c in range(size):
        for s in range(len(stacks)):
            _mix(stacks[s, c * _TERM :], _BAND, n_bands, analysis)


@inner
def _reflect(rows: np.ndarray, mirror: np.ndarray) -> None:
    scale = 2 / _dot(mirror, mirror)
    for i in range(4):
        along = scale * _dot(rows[i], mirror)
        for j in range(4):
            rows[i, j] -= along * mirror[j]


@inner
def _shrink(
    patches: np.ndarray,
    pilots: np.ndarray,
    guided: bool,
    size: int,
    means: np.ndarray,
    scratch: np.ndarray,
    squares: np.ndarray,
    algebra: np.ndarray,
) -> float:
    """Denoise one band's `patches` in place, given its noise's root in `states`. Returns the freedom that is kept."""
    term, pilot_term, spare = scratch[:_TERM], scratch[_TERM : 2 * _TERM], scratch[2 * _TERM : _BAND]
    cleaned = scratch[_BAND:]
    identity, removal, first, second = squares[0], squares[1], squares[2], squares[3]
    moments, analysis, states, weights = algebra[0], algebra[1], algebra[2], algebra[3]
    _second_moments(pilots, _TERM, _TERM, moments)
    _principal_axes(moments, means, size, analysis, states)
    kept, freedom = 0, 0.0
    for r in range(size):
        variance = moments[r, r]
        if variance < (_EMPTY_PILOT if guided else _EMPTY_NOISY):
            continue
        _combine(patches, analysis[r], term)
        ridge, result = 1 + _ROUNDING * variance, cleaned[kept * _TERM :]
        if guided:
            _combine(pilots, analysis[r], pilot_term)
            _removal(pilot_term, 1.0, ridge, identity, removal)
            _wiener(term, pilot_term, removal, first, second, spare, result)
        else:
            _removal(term, _CUT, ridge, identity, removal)
            _threshold(term, removal, first, second, result)
        passed = splat(0)
        for row in range(0, _SQUARE, LANES):
            share = load(identity, row) - load(removal, row)
            passed += share * share
        freedom += total(passed)
        for c in range(size):
            weights[c, kept] = states[c, r]
        kept += 1
    for c in range(size):
        for r in range(kept, 4):
            weights[c, r] = 0.0
        _combine(cleaned, weights[c], patches[c * _TERM :])
    return freedom


@inner
def _gather(
    image: np.ndarray, first: int, size: int, members: np.ndarray, means: np.ndarray, measure: bool, patches: np.ndarray
) -> None:
    """Read a group from `size` planes and subtract `means`, which are first measured on it if asked."""
    _, height, width = image.shape
    for c in range(size):
        summed = splat(0)
        for member in range(MEMBERS):
            patch = load_patch(image, (first + c) * height * width + members[member], width)
            store(patches, c * _TERM + member * LANES, patch)
            summed += patch
        if measure:
            means[c] = total(summed) / _TERM
        mean = splat(means[c])
        for row in range(c * _TERM, (c + 1) * _TERM, LANES):
            store(patches, row, load(patches, row) - mean)


@inner
def _transform(stack: np.ndarray, count: int, square: np.ndarray, scratch: np.ndarray) -> None:
    """Multiply the patches of the first `count` matrices by a 16 x 16 one, in place."""
    for start in range(0, count * _TERM, _TERM):
        _multiply(stack[start:], square, scratch)
        for row in range(0, _TERM, LANES):
            store(stack, start + row, load(scratch, row))


@inner
def _mix(stack: np.ndarray, stride: int, count: int, matrix: np.ndarray) -> None:
    """Replace the first `count` of four matrices, `stride` apart, by their combinations."""
    for row in range(0, _TERM, LANES):
        a, b = load(stack, row), load(stack, stride + row)
        c, d = load(stack, 2 * stride + row), load(stack, 3 * stride + row)
        for i in range(count):
            store(stack, i * stride + row, matrix[i, 0] * a + matrix[i, 1] * b + matrix[i, 2] * c + matrix[i, 3] * d)


@inner
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


@inner
def _second_moments(patches: np.ndarray, stride: int, length: int, moments: np.ndarray) -> None:
    """Of four runs of values that start `stride` apart."""
    for i in range(4):
        a = b = c = d = splat(0)
        for row in range(0, length, LANES):
            values = load(patches, i * stride + row)
            a += values * load(patches, row)
            b += values * load(patches, stride + row)
            c += values * load(patches, 2 * stride + row)
            d += values * load(patches, 3 * stride + row)
        moments[i, 0], moments[i, 1] = total(a) / length, total(b) / length
        moments[i, 2], moments[i, 3] = total(c) / length, total(d) / length


@kernel
def least_variance(gain: float) -> float:
    """That of a twentieth of a photon, or of the rounding of float32."""
    return 0.05 * gain**2 + 1e-14


@inner
def _noise_root(basis: np.ndarray, means: np.ndarray, gain: float, floor: float, root: np.ndarray) -> None:
    """The lower Cholesky factor of the channels' noise covariance, at the brightness of a group."""
    size = basis.shape[1]
    least = least_variance(gain)
    for i in range(4):
        for j in range(4):
            root[i, j] = 1.0 if i == j >= size else 0.0
    for m in range(len(basis)):
        signal = 0.0
        for i in range(size):
            signal += basis[m, i] * means[i]
        variance = max(gain * max(signal, 0.0) + floor, least)
        for i in range(size):
            for j in range(i + 1):
                root[i, j] += variance * basis[m, i] * basis[m, j]
    for i in range(4):
        for j in range(i + 1):
            for k in range(j):
                root[i, j] -= root[i, k] * root[j, k]
            root[i, j] = np.sqrt(root[i, j]) if i == j else root[i, j] / root[j, j]


@inner
def _principal_axes(
    moments: np.ndarray, means: np.ndarray, size: int, analysis: np.ndarray, states: np.ndarray
) -> None:
    """Diagonalize the signal's and the noise's covariance together.

    `states` comes in as the noise's root. It leaves with one state a column, `analysis` as its inverse, and the
    diagonal of `moments` as the variance of each term.
    """
    _invert_lower(states, analysis)
    for i in range(4):
        for j in range(4):
            moments[i, j] += _SHADING * means[i] * means[j]
    for _ in range(2):  # whiten from the left and transpose, twice
        for i in range(3, -1, -1):
            for j in range(4):
                value = 0.0
                for k in range(i + 1):
                    value += analysis[i, k] * moments[k, j]
                moments[i, j] = value
        for i in range(4):
            for j in range(i):
                moments[i, j], moments[j, i] = moments[j, i], moments[i, j]
    _diagonalize(moments, size, analysis, states)
    for i in range(4):
        moments[i, i] -= _SHADING * _dot(analysis[i], means) ** 2


@inner
def _invert_lower(root: np.ndarray, inverse: np.ndarray) -> None:
    for j in range(4):
        for i in range(4):
            value = 1.0 if i == j else 0.0
            for k in range(i):
                value -= root[i, k] * inverse[k, j]
            inverse[i, j] = value / root[i, i]


@inner
def _diagonalize(moments: np.ndarray, size: int, analysis: np.ndarray, states: np.ndarray) -> None:
    """By Jacobi rotations, which also turn the rows of `analysis` and the columns of `states`."""
    for _ in range(4):
        settled = True
        for i in range(size):
            for j in range(i):
                coupling = moments[i, j]
                if coupling**2 <= 1e-4 * abs(moments[i, i] + moments[j, j]):
                    continue
                settled = False
                gap = (moments[j, j] - moments[i, i]) / 2
                tangent = coupling / (gap + np.copysign(np.sqrt(gap**2 + coupling**2), gap))
                cos = 1 / np.sqrt(1 + tangent**2)
                sin = tangent * cos
                for k in range(4):
                    a, b = moments[k, i], moments[k, j]
                    moments[k, i], moments[k, j] = cos * a - sin * b, sin * a + cos * b
                    a, b = states[k, i], states[k, j]
                    states[k, i], states[k, j] = cos * a - sin * b, sin * a + cos * b
                for k in range(4):
                    a, b = moments[i, k], moments[j, k]
                    moments[i, k], moments[j, k] = cos * a - sin * b, sin * a + cos * b
                    a, b = analysis[i, k], analysis[j, k]
                    analysis[i, k], analysis[j, k] = cos * a - sin * b, sin * a + cos * b
        if settled:
            break


@inner
def _combine(stack: np.ndarray, weights: np.ndarray, term: np.ndarray) -> None:
    a, b, c, d = splat(weights[0]), splat(weights[1]), splat(weights[2]), splat(weights[3])
    for row in range(0, _TERM, LANES):
        pair = a * load(stack, row) + b * load(stack, _TERM + row)
        store(term, row, pair + c * load(stack, 2 * _TERM + row) + d * load(stack, 3 * _TERM + row))


@inner
def _removal(term: np.ndarray, cut: float, ridge: float, identity: np.ndarray, removal: np.ndarray) -> None:
    """R = (T'T / (members x cut) + ridge)^-1, which is near 1 on components weaker than `cut`, and near 0 on others."""
    _correlate(term, term, removal)
    for row in range(0, _SQUARE, LANES):
        store(removal, row, load(removal, row) * (1 / (MEMBERS * cut)) + ridge * load(identity, row))
    for i in range(LANES):  # Gauss-Jordan, in place
        unit = load(identity, i * LANES)
        others = 1 - unit
        pivot = (load(removal, i * LANES) * others + unit) * (np.float32(1) / entry(removal, i * LANES + i))
        for row in range(0, _SQUARE, LANES):
            store(removal, row, load(removal, row) * others - entry(removal, row + i) * pivot)
        store(removal, i * LANES, pivot)


@inner
def _threshold(term: np.ndarray, removal: np.ndarray, square: np.ndarray, cube: np.ndarray, result: np.ndarray) -> None:
    """T - T R, after 3 R^2 - 2 R^3 has pushed the eigenvalues of R toward 0 and 1."""
    for _ in range(_SHARPENINGS):
        _multiply(removal, removal, square)
        _multiply(removal, square, cube)
        for row in range(0, _SQUARE, LANES):
            store(removal, row, 3 * load(square, row) - 2 * load(cube, row))
    _multiply(term, removal, result[:_TERM])
    for row in range(0, _TERM, LANES):
        store(result, row, load(term, row) - load(result, row))


@inner
def _wiener(
    term: np.ndarray,
    pilot: np.ndarray,
    removal: np.ndarray,
    cross: np.ndarray,
    weighted: np.ndarray,
    spare: np.ndarray,
    result: np.ndarray,
) -> None:
    """The mean of two Wiener filters with the pilot Z: T - T R over the pixels, and Z R Z'T / members over the members.

    With the noise E = T - Z, that is Z + (E - (Z + T) R + Z R Z'E / members) / 2, in which nothing large cancels.
    """
    for row in range(0, _TERM, LANES):
        store(result, row, load(term, row) - load(pilot, row))
        store(term, row, load(term, row) + load(pilot, row))
    _correlate(pilot, result, cross)
    _multiply(removal, cross, weighted)
    _multiply(pilot, weighted, spare[:_TERM])
    _multiply(term, removal, spare[_TERM:])
    for row in range(0, _TERM, LANES):
        change = load(result, row) - load(spare, _TERM + row) + load(spare, row) * (1 / MEMBERS)
        store(result, row, load(pilot, row) + 0.5 * change)


@inner
def _correlate(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> None:
    """left' right, for two terms."""
    for i in range(0, LANES, 4):
        a = b = c = d = splat(0)
        for row in range(0, _TERM, LANES):
            values = load(right, row)
            a += entry(left, row + i) * values
            b += entry(left, row + i + 1) * values
            c += entry(left, row + i + 2) * values
            d += entry(left, row + i + 3) * values
        _store_four(product, i * LANES, a, b, c, d)


@inner
def _multiply(left: np.ndarray, square: np.ndarray, product: np.ndarray) -> None:
    for row in range(0, len(product), 4 * LANES):
        a = b = c = d = splat(0)
        for k in range(LANES):
            values = load(square, k * LANES)
            a += entry(left, row + k) * values
            b += entry(left, row + LANES + k) * values
            c += entry(left, row + 2 * LANES + k) * values
            d += entry(left, row + 3 * LANES + k) * values
        _store_four(product, row, a, b, c, d)


@inner
def _store_four(matrix: np.ndarray, row: int, a: object, b: object, c: object, d: object) -> None:
    store(matrix, row, a)
    store(matrix, row + LANES, b)
    store(matrix, row + 2 * LANES, c)
    store(matrix, row + 3 * LANES, d)
