import os

# Two test processes share two cores, and the matrices are small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "agg"

import pytest  # noqa: E402
from problems import engel_model  # noqa: E402

import gposterior as gpo  # noqa: E402


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(scope="session")
def engel():
    return engel_model()


@pytest.fixture(scope="session")
def engel_comparison(engel):
    return gpo.compare(engel, loss_range=(0, 2), random_seed=0)
