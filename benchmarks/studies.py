"""Real studies as Bambi models, with the figures that other programs give for them.

The data are not part of this project. Put each in one folder, as NAME.csv.

| file | published in |
|---|---|
| publicschools | R's sandwich, as PublicSchools (Greene 1993) |
| starscyg | R's robustbase, as starsCYG (Rousseeuw and Leroy 1987) |
| phillips | R's wooldridge |
| lakehuron | R's datasets, as LakeHuron, with the columns time and value |
| wtloss, quine | R's MASS |
| sleepstudy | R's lme4 (Belenky et al. 2003) |
| nsw | R's causaldata, as nsw_mixtape (LaLonde 1986; Dehejia and Wahba 1999) |
| mlda | R's clubSandwich, as MortalityRates: motor vehicles, to 1983 |
| petersen | R's sandwich, as PetersenCL (Petersen 2009) |
| mexico | R's baggr, in microcredit (Angelucci, Karlan and Zinman 2015) |
| arm_radon, arm_electric | Gelman and Hill (2007), as in github.com/rgiordan/BayesIJPaper |

The first eight are also in github.com/vincentarelbundock/Rdatasets.
"""

from pathlib import Path

import bambi as bmb
import pandas as pd

FORMULAS = {
    "publicschools": "Expenditure ~ x + I(x**2)",
    "mlda": "mrate ~ legal + beertaxa + C(state) + C(year)",
    "petersen": "y ~ x",
    "lakehuron": "value ~ time",
    "mexico": "profit ~ treatment",
    "nsw": "re78 ~ treat",
    "starscyg": "light ~ temperature",
    "arm_radon": "y ~ x + (1|county)",
    "arm_electric": "y ~ treatment + pre_test + (1|pair)",
    "nsw, with a tight prior": "earnings ~ treat",
    "engel": "foodexp ~ income",
    "wtloss": "Weight ~ Days",
    "phillips": "inflation ~ unem",
    "quine": "Days ~ Eth + Sex + Age + Lrn",
    "sleepstudy": "Reaction ~ Days + (1|Subject)",
}
_RENAMED = {"log.Te": "temperature", "log.light": "light", "inf": "inflation"}


def data(folder, name):
    if name == "engel":
        return pd.read_csv(Path(__file__).parents[1] / "examples/data/engel.csv")
    table = pd.read_csv(Path(folder) / f"{name.partition(',')[0]}.csv").rename(columns=_RENAMED)
    if name.startswith("nsw"):
        return table.assign(earnings=table["re78"] / 1000)
    if name == "publicschools":
        return table.set_index("rownames").dropna().assign(x=lambda rows: rows["Income"] / 1e4)
    if name == "wtloss":
        return table.sample(frac=1, random_state=0, ignore_index=True)
    return table.dropna() if name == "mlda" else table


def model(folder, name, has_wide_priors=False):
    wide = bmb.Prior("Normal", mu=0, sigma=1e5)
    priors = {"common": wide, "Intercept": wide} if has_wide_priors else None
    if name == "nsw, with a tight prior":
        priors = {"treat": bmb.Prior("Normal", mu=1.5, sigma=0.3)}
    family = "poisson" if name == "quine" else "gaussian"
    return bmb.Model(FORMULAS[name], data(folder, name), family, priors)


def _sds(post, names, **options):
    return post.sandwich(names, **options)["robust_sd"].tolist()


def _schools(post):
    return [*_sds(post, ["Intercept", "x", "I(x ** 2)"]), post.influence("x").loc["Alaska", "x"]]


def _mlda(post):
    table = post.sandwich(["legal", "beertaxa"], cluster="state")
    return [*table["robust_sd"], *table["df"]]


def _mexico(post):
    move = post.influence("treatment").loc[4835, "treatment"]
    count = post.fragility("treatment").loc[("treatment", "sign"), "count"]
    return [*_sds(post, "treatment"), move, count]


def _stars(post):
    return post.fragility("temperature").loc[("temperature", "sign"), ["count", "mean"]].tolist()


SANDWICHES = {
    "publicschools": (
        _schools,
        {"sd of Intercept": 688, "sd of x": 1866, "sd of x²": 1250, "Alaska's move": -2835},
    ),
    "mlda": (
        _mlda,
        {"sd of legal": 2.51, "sd of beertaxa": 5.27, "df of legal": 24.6, "df of beertaxa": 5.8},
    ),
    "petersen": (
        lambda post: _sds(post, ["Intercept", "x"], cluster=["firm", "year"]),
        {"sd of Intercept": 0.065, "sd of x": 0.053},
    ),
    "lakehuron": (lambda post: _sds(post, "time"), {"sd of time": "0.007 to 0.012"}),
    "mexico": (_mexico, {"sd of treatment": 57.4, "row 4835's move": -48.2, "rows for sign": 1}),
    "nsw": (
        lambda post: post.fragility("treat")["count"].tolist(),
        {"rows for sign": 17, "rows for interval": 4},
    ),
    "starscyg": (_stars, {"rows for sign": 2, "mean without them": 0.16}),
    "arm_radon": (
        lambda post: _sds(post, ["Intercept", "x"]),
        {"sd of Intercept": 0.053, "sd of x": 0.084},
    ),
    "arm_electric": (
        lambda post: _sds(post, ["Intercept", "pre_test"]),
        {"sd of Intercept": 3.0, "sd of pre_test": 0.034},
    ),
}
"""What to compute from each posterior, and the references. Those of the last two studies come from
a bootstrap of the groups."""

FINDINGS = {
    "wtloss": ({"curvature"}, "curvature"),
    "phillips": ({"autocorrelation"}, "autocorrelation"),
    "lakehuron": ({"autocorrelation"}, "autocorrelation"),
    "quine": ({"dispersion"}, "dispersion"),
    "sleepstudy": ({"groups"}, "groups"),
    "starscyg": ({"outliers", "curvature"}, "outliers"),
    "publicschools": ({"outliers", "spread"}, "outliers"),
    "engel": ({"spread", "outliers"}, "spread"),
    "nsw, with a tight prior": (None, "prior"),
}
"""The kinds that may come first in a report, and the one that must be found."""
MENDED = {"quine": "dispersion", "wtloss": "curvature", "sleepstudy": "groups"}
