"""The methods, one file each: weights, default rate and bound side by side.

Each is a player in the game of prediction with expert advice. In a round it weighs the experts by
their past, pays the mean of their losses under those weights, and takes the losses in. Its regret
is what it has paid beyond some fixed weights. A posterior is the play after the last round.

Most follow the regularized leader (`ftrl`): they minimise E L + E_ν f(dπ/dν) / η, for the total
loss L and the prior ν. Then f(x) = x log x gives Bayes and Hedge, and other f give bounds that need
no tuning to the comparator (Negrea, Bilodeau, Campolongo, Orabona and Roy, NeurIPS 2021, arXiv
2110.14804). Others weigh each expert by a function of the regret against it (`potential`).

`player` is what they share, `strategy` is a method with its rate and loss range, and `loop` plays
the rounds. They see only masses and losses, never what a node stands for. `regularizer` makes a
method of a user's own f, and `kernels` has the compiled solver and rounds.
"""

from gposterior._methods.abnormal import AbNormal
from gposterior._methods.care import Care, MetaCare
from gposterior._methods.carl import Carl
from gposterior._methods.chernovvovk import ChernovVovk
from gposterior._methods.chi2 import ChiSquared
from gposterior._methods.coinbetting import CoinBetting
from gposterior._methods.hedge import AdaHedge, Bayes, Hedge
from gposterior._methods.normalhedge import NormalHedge
from gposterior._methods.player import Player
from gposterior._methods.squint import Squint

_PLAYERS: list[type[Player]] = [
    Bayes,
    Hedge,
    ChiSquared,
    AbNormal,
    AdaHedge,
    Carl,
    Care,
    MetaCare,
    NormalHedge,
    Squint,
    CoinBetting,
    ChernovVovk,
]
METHODS = {player.name: player for player in _PLAYERS}
