from dataclasses import replace

import pytest

import stokesbtd as sb


@pytest.mark.parametrize(
    ("shape", "ranks", "theorems"),
    [
        ((250, 250), [62] * 4, ["4.1", "4.4", "4.5", "4.7"]),
        ((250, 250), [63] * 4, ["4.4", "4.7"]),
        ((250, 250), [83] * 4, ["4.4", "4.7"]),
        ((250, 250), [84] * 4, []),
        ((100, 100), [6] * 5, ["4.1", "4.5", "4.7"]),
        ((20, 100), [6] * 5, ["4.5", "4.7"]),
        ((24, 24), [6] * 5, ["4.7"]),
        ((20, 20), [10, 6, 4], ["4.1"]),
        ((20, 20), [10, 6, 5], []),
        ((5, 5), [5], ["4.1"]),
    ],
)
def test_sizes(shape, ranks, theorems):
    verdict = sb.identifiability(shape, ranks)
    assert [condition.split("theorem ")[1][:3] for condition in verdict.conditions] == theorems
    assert verdict.guaranteed == bool(theorems) == str(verdict).startswith("Unique")


def test_one_rank_needs_the_number_of_states():
    assert sb.identifiability((250, 250), 62, n_states=4) == sb.identifiability((250, 250), [62] * 4)
    with pytest.raises(sb.InputError, match="n_states"):
        sb.identifiability((250, 250), 62)


def test_a_fit_is_checked_for_collinear_states_and_deficient_factors():
    scene = sb.simulate.mixture((30, 30), 3, 2, snr=40)
    fit = sb.decompose(scene.intensities, scene.instrument, 3, 2)
    assert sb.check_identifiability(fit).guaranteed and not sb.check_identifiability(fit).problems

    twins, flat = fit.factors.copy(), fit.factors.copy()
    twins.s[2] = twins.s[0]
    flat.b[3] = 2 * flat.b[2]
    for factors, problem in (
        (twins, "States 1 and 3 are collinear."),
        (flat, "Factor B of state 2 is rank-deficient."),
    ):
        verdict = sb.check_identifiability(replace(fit, band_terms=(factors,)))
        assert (verdict.guaranteed, verdict.problems) == (False, (problem,))
