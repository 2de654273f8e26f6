"""The remedies of a Bambi model, and the selection among them."""

import re

import bambi as bmb
import numpy as np
import pandas as pd
import planted
import pytest

import gposterior as gpo
from gposterior._models.problem import as_evaluator
from gposterior._models.remedy import Remedy

SMALL = {"nodes": 1000, "random_seed": 0}


@pytest.fixture(scope="module")
def curved():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"the dose": rng.uniform(0, 10, 80)})
    data["y"] = rng.normal(0.1 * data["the dose"] ** 2, 0.5)
    priors = {"sigma": bmb.Prior("Exponential", lam=1)}
    model = bmb.Model("y ~ `the dose`", data, priors=priors)
    return model, gpo.report(model, **SMALL)


def test_mend_selects_the_remedy_that_the_finding_prints(curved):
    model, result = curved
    code = re.search(r"Try (bmb.*?data\))", result.findings["text"][0])[1]
    assert eval(code, {"bmb": bmb, "data": model.data}).formula.main.endswith("** 2)")
    selection = result.mend(0)
    assert selection.probabilities.index[0] == "original"
    assert selection.probabilities["curvature"] > 0.99
    assert re.search(r"mean ± sd +original +curvature", repr(selection))
    evidence = gpo.posterior(model, **SMALL).log_evidence
    assert selection.posterior("original").log_evidence == pytest.approx(evidence, abs=0.3)


@pytest.mark.parametrize(
    "change",
    [
        {"terms": "bs(`the dose`, df=5)"},
        {"family": "t"},
        {"scale_terms": "scale(`the dose`)"},
        {"family": "asymmetriclaplace"},
    ],
)
def test_a_remedy_keeps_the_priors_and_rows(curved, change):
    model = curved[0]
    remedied = as_evaluator(model).source.remedied(Remedy(words="", **change))
    kept = [line.strip() for line in str(model).splitlines() if " ~ Normal" in line]
    assert len(kept) == 2 and all(line in str(remedied) for line in kept)
    assert ("Exponential" in str(remedied)) == (change.get("family") == "t" or "terms" in change)
    assert remedied.data["y"].equals(model.data["y"])
    remedied.build()


def test_mend_says_when_it_has_nothing_to_try():
    rng = np.random.default_rng(0)
    with pytest.raises(TypeError, match=r"Bambi.*square of x"):
        gpo.report(planted.faulty("a square", rng), **SMALL).mend()
    data = pd.DataFrame({"y": np.convolve(rng.normal(size=104), np.ones(5), "valid")})
    with pytest.raises(ValueError, match=r"no remedy.*time=True"):
        gpo.report(bmb.Model("y ~ 1", data), **SMALL).mend()
