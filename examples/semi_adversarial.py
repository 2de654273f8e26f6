"""Regret when one expert, two, or all of them can be the best. Writes semi_adversarial.png.

The second experiment of Negrea et al. (2021).
"""

import matplotlib.pyplot as plt
import numpy as np

import gposterior as gpo

COLOURS = {"hedge": "#e69f00", "adahedge": "#d55e00", "metacare": "#7b5ea7", "carl": "#cc79a7"}
SETTINGS = {
    "stochastic": "One expert can be the best",
    "semi": "Two can",
    "adversarial": "All can",
}


def main(experts=1000, rounds=10_000):
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
    even_rounds = np.arange(2, rounds + 1, 2)  # Where losses alternate, so does the regret.
    for ax, (setting, title) in zip(axes, SETTINGS.items(), strict=True):
        losses = gpo.environments.semi_adversarial(setting, experts=experts, rounds=rounds)
        best = losses.cumsum(axis=0).min(axis=1)
        for method, colour in COLOURS.items():
            regret = gpo.run(losses, method).losses.cumsum() - best
            ax.plot(even_rounds, regret[even_rounds - 1], color=colour, label=method)
            print(f"{setting:12} {method:9} {regret[-1]:7.2f}")
        ax.set(title=title, xlabel="round")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("regret against the best expert")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig("semi_adversarial.png")


if __name__ == "__main__":
    main()
