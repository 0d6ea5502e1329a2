"""The compiled steps of the patch method, against the same steps in plain NumPy."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from stokesbtd.core.correlation import patch_covariance
from stokesbtd.recovery import groups, pyramid
from stokesbtd.recovery.matching import MEMBERS, find_groups

SIZE = 40
CENTRE = 18


def find(image, reach):
    found, no_penalty = np.empty((1, MEMBERS), np.int64), np.zeros(SIZE, np.float32)
    find_groups(image, np.array([CENTRE * SIZE + CENTRE]), reach, no_penalty, no_penalty, found)
    return found


@given(st.integers(0, 1000), st.sampled_from([3, 4]), st.sampled_from([(4, 8), (12, 16)]), st.floats(-6, 0))
def test_a_group_holds_the_nearest_patches(seed, channels, reach, exponent):
    image = (10**exponent * np.random.default_rng(seed).random((channels, SIZE, SIZE))).astype(np.float32)
    patches = sliding_window_view(image, (4, 4), axis=(1, 2))
    distances = np.sum((patches - patches[:, CENTRE, CENTRE, None, None]) ** 2, axis=(0, 3, 4))
    window = distances[CENTRE - reach[0] : CENTRE + reach[0] + 1, CENTRE - reach[1] : CENTRE + reach[1]]
    last, next_one = np.sort(window, None)[MEMBERS - 1 : MEMBERS + 1]
    assume(next_one > 1.0002 * last)  # of patches that tie, any may be taken
    members = find(image, reach)[0]
    assert members[0] == CENTRE * SIZE + CENTRE
    np.testing.assert_allclose(np.sort(distances[np.divmod(members, SIZE)]), np.sort(window, None)[:MEMBERS], rtol=2e-4)


def test_equal_patches_still_make_a_group():
    assert len(set(find(np.ones((4, SIZE, SIZE), np.float32), (4, 8))[0])) == MEMBERS


def filtered_by_svd(noisy, pilot, variances, basis, covariance):
    """One group, as (channels, members, pixels)."""
    guide = noisy if pilot is None else pilot
    means = guide.mean(axis=(1, 2))
    root = np.linalg.cholesky(basis.T * variances(basis @ means) @ basis)
    values, axes = np.linalg.eigh(np.eye(16) if covariance is None else covariance)
    colouring = axes * values**0.5 @ axes.T
    noisy, guide = ((x - means[:, None, None]) @ np.linalg.inv(colouring) for x in (noisy, guide))
    moments = np.einsum("amp,bmp->ab", guide, guide) / guide[0].size
    moments += groups._SHADING * np.outer(means, means)
    states = root @ np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, moments).T))[1]
    terms, guides = (np.tensordot(np.linalg.inv(states), x, 1) for x in (noisy, guide))
    for r, (term, reference) in enumerate(zip(terms, guides, strict=True)):
        left, values, right = np.linalg.svd(reference, full_matrices=False)
        removed = 1 / (1 + values**2 / MEMBERS / (groups._CUT if pilot is None else 1))
        if np.mean(reference**2) < (groups._EMPTY_NOISY if pilot is None else groups._EMPTY_PILOT):
            terms[r] = 0
        elif pilot is None:
            for _ in range(groups._SHARPENINGS):
                removed = 3 * removed**2 - 2 * removed**3
            terms[r] = left * (values * (1 - removed)) @ right
        else:
            terms[r] = (term @ (right.T * (1 - removed)) @ right + left * (1 - removed) @ left.T @ term) / 2
    return np.tensordot(states, terms, 1) @ colouring + means[:, None, None]


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("gain", [0.0, 0.002])
@pytest.mark.parametrize("lags", [(), ((0, 1, 0.4), (1, -1, -0.1))])
def test_a_group_is_filtered_as_by_its_svd(guided, channels, gain, lags):
    covariance = patch_covariance(lags, 4) if lags else None
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(np.c_[np.ones(6), rng.standard_normal((6, channels - 1))])[0]
    basis *= np.sign(basis[0, 0])
    terms = rng.standard_normal((2, MEMBERS, 3)) @ rng.standard_normal((2, 3, 16)) * [[[0.1]], [[0.03]]]
    clean = np.tensordot(rng.standard_normal((channels, 2)), terms, 1) + np.eye(channels)[0, :, None, None]
    noisy, pilot = clean + rng.normal(0, 0.03, clean.shape), clean + rng.normal(0, 0.002, clean.shape)
    expected = filtered_by_svd(
        noisy, pilot if guided else None, lambda signal: gain * signal + 0.03**2, basis, covariance
    )

    noisy, pilot = (x.reshape(channels, -1, 4).astype(np.float32) for x in (noisy, pilot))  # one patch under another
    members = 16 * np.arange(MEMBERS)[None]
    sums = groups.filter_groups(
        noisy, pilot if guided else None, members, basis[None], np.array([[gain, 0.03**2]]), covariance
    )
    found = (sums[:-1] / sums[-1]).reshape(expected.shape)
    np.testing.assert_allclose(found, expected, atol=4e-3)  # the rotations stop early


@given(st.integers(1, 30), st.integers(1, 30))
def test_the_pyramid_keeps_constants(height, width):
    image = np.full((3, height, width), 2, np.float32)
    half = pyramid.halve(image)
    np.testing.assert_allclose(half, np.full((3, (height + 1) // 2, (width + 1) // 2), 2), rtol=1e-5)
    pyramid.blend_in(image, half + 1, 0.8)
    np.testing.assert_allclose(image, 2.8, rtol=1e-5)


def test_the_pyramid_shifts_nothing():
    ramp = np.tensordot([[1, 0], [0, 1], [1, 2]], np.indices((40, 50)), 1).astype(np.float32)
    image = np.zeros_like(ramp)
    pyramid.blend_in(image, pyramid.halve(ramp), 1.0)
    np.testing.assert_allclose(image[:, 8:-8, 8:-8], ramp[:, 8:-8, 8:-8], atol=0.05)
