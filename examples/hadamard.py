"""Copies of an expert cost Hedge regret, and cost abNormal none. Writes hadamard.png.

The first experiment of Negrea et al. (2021). The largest table has four billion losses, which are
made as they are read.
"""

import matplotlib.pyplot as plt
import pandas as pd

import gposterior as gpo

COLOURS = {
    "hedge": "#e69f00",
    "adahedge": "#d55e00",
    "normalhedge": "#8c6d31",
    "abnormal": "#0072b2",
}


def regrets(good, repeats, rounds):
    tables = {126 * n: gpo.environments.hadamard(good, repeats=n, rounds=rounds) for n in repeats}
    return pd.DataFrame(
        {method: {n: gpo.run(x, method).regret() for n, x in tables.items()} for method in COLOURS}
    )


def main(repeats=(1, 5, 20, 50, 100, 1000), rounds=32768):
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for ax, good in zip(axes, (16, 32), strict=True):
        table = regrets(good, repeats, rounds)
        print(table.round(1).rename_axis(f"{good} good"), end="\n\n")
        table.plot(ax=ax, color=COLOURS, marker="o", logx=True, legend=False)
        ax.set(title=f"{good} good experts in 126", xlabel="experts, copies included")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set(ylabel="regret against the best expert", ylim=(0, None))
    axes[0].legend(frameon=False, ncols=2, loc="lower left")
    figure.savefig("hadamard.png")


if __name__ == "__main__":
    main()
