"""`make bench`: every ratio of docs/performance.md, and its plot."""

import matplotlib.pyplot as plt
import numpy as np

from benchmarks import kernels, models
from benchmarks.measure import describe_machine
from tests.problems import ROOT


def plot(passes):
    methods = sorted(passes, key=lambda name: np.median(passes[name][10**6]))
    figure, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
    for shift, size, label in ((-0.15, 10**4, "10⁴ nodes"), (0.15, 10**6, "10⁶ nodes")):
        low, middle, high = np.quantile([passes[x][size] for x in methods], [0, 0.5, 1], axis=1)
        places = np.arange(len(methods)) + shift
        ax.errorbar(middle, places, xerr=[middle - low, high - middle], fmt="o", ms=4, label=label)
    ax.set(xscale="log", xlabel="cost of a round, in passes of np.exp over the nodes")
    ax.set_xticks([1, 2, 5, 10, 20, 50], [1, 2, 5, 10, 20, 50])
    ax.set_yticks(range(len(methods)), methods)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(ROOT / "docs/images/speed.png", dpi=110)


if __name__ == "__main__":
    describe_machine()
    plot(kernels.main())
    models.main()
