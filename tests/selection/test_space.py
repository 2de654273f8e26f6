"""The classes that terms allow, and the steps of the walk among them, against enumeration."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from gposterior._selection.terms import chains
from gposterior._selection.terms.guide import Guide
from gposterior._selection.terms.space import Space


def every_mask(terms):
    return np.array(list(itertools.product([False, True], repeat=terms)))


def needs_of(terms):
    return np.array([[part < term for part in terms] for term in terms])


@pytest.mark.parametrize("seed", range(20))
def test_the_allowed_classes_are_counted_and_listed(seed):
    rng = np.random.default_rng(seed)
    terms = list(dict.fromkeys(frozenset(rng.choice(6, rng.integers(1, 4))) for _ in range(11)))
    needs = needs_of(terms)
    space = Space(needs)
    masks = every_mask(len(terms))
    is_allowed = np.array([not needs[x][:, ~x].any() for x in masks])
    assert_array_equal(space.allows(masks), is_allowed)
    assert_array_equal(space.counts, np.bincount(masks[is_allowed].sum(axis=1)))
    assert sorted(space.listing.tolist()) == masks[is_allowed].tolist()
    assert space.allows(space.neighbours(rng.choice(masks[is_allowed]))).all()

    sizes = space.listing.sum(axis=1)
    by_size = np.bincount(sizes, np.exp(space.log_prior_by_size(None))[sizes])
    assert_allclose(by_size, special.softmax(-2 * np.log(np.arange(len(by_size)) + 1)))
    assert_allclose(np.exp(space.log_prior_by_size("equal")), 1 / is_allowed.sum())


def test_all_the_pairs_of_many_variables_are_counted():
    terms = [frozenset(x) for k in (1, 2) for x in itertools.combinations(range(19), k)]
    exact = sum(special.comb(19, k) * 2.0 ** (k * (k - 1) / 2) for k in range(20))
    assert Space(needs_of(terms)).size == pytest.approx(exact)


@pytest.mark.parametrize("class_prior", [None, "equal", [1, 9, 1, 1, 9]])
def test_a_step_of_the_guide_is_reversible(class_prior):
    rng = np.random.default_rng(0)
    log_prior = Space(np.zeros((4, 4), bool)).log_prior_by_size(class_prior)
    guide = Guide(log_prior, np.array([0.9, 0.5, 0.2, 0.0]))
    masks = every_mask(4)
    before = rng.choice(16, 200_000, p=np.exp(guide.log_mass(masks)))
    after = guide.step(masks[before], guide.noise(len(before), rng)) @ [8, 4, 2, 1]
    flows = np.bincount(16 * before + after, minlength=256).reshape(16, 16)
    assert np.mean(before != after) > 0.2
    assert (abs(flows - flows.T) <= 4.5 * np.sqrt(flows + flows.T)).all()


@pytest.mark.parametrize("terms", [1, 8, 9, 200])
def test_masks_come_back_from_their_keys(terms):
    masks = np.random.default_rng(0).random((3, 5, terms)) < 0.1
    assert_array_equal(chains.unpacked(chains.packed(masks), terms), masks)
