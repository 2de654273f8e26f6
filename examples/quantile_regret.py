"""abNormal's quantile regret on fair coins, between two bounds. Writes quantile_regret.png.

No method beats the lower bound on average, and abNormal never passes the upper one.
"""

import matplotlib.pyplot as plt
import numpy as np

import gposterior as gpo


def main(experts=1024, rounds=10_000, games=10):
    shares = 2.0 ** -np.arange(3, int(np.log2(experts)) + 1)
    regrets, size = [], {"experts": experts, "rounds": rounds}
    for seed in range(games):
        losses = gpo.environments.fair_coins(**size, random_seed=seed)
        run = gpo.run(losses, "abnormal")
        regrets.append([run.quantile_regret(eps) for eps in shares])

    # The best share ε of the experts, weighted evenly, is log(1/ε) from the prior.
    ranks = losses.sum(axis=0).argsort().argsort()
    upper = [run.bound((ranks < eps * experts) / (eps * experts)) for eps in shares]
    lower = [gpo.environments.quantile_lower_bound(eps, **size) for eps in shares]
    mean = np.mean(regrets, axis=0)
    for row in zip(1 / shares, lower, mean, upper, strict=True):
        print("ε = 1/{:<5.0f} {:6.1f} ≤ {:6.1f} ≤ {:6.1f}".format(*row))

    figure, ax = plt.subplots(figsize=(6.5, 3.6), layout="constrained")
    ax.plot(1 / shares, upper, ":", color="#0072b2", label="abNormal's upper bound")
    ax.plot(1 / shares, mean, "o-", color="#0072b2", label=f"abNormal, mean of {games} games")
    ax.plot(1 / shares, lower, "--", color="grey", label="lower bound for every method")
    ax.set_xscale("log", base=2)
    ax.set(xlabel="1/ε", ylabel="regret against the ε-quantile expert", ylim=(0, None))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig("quantile_regret.png")


if __name__ == "__main__":
    main()
