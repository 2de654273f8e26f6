"""The methods, one file each: weights, default rate and bound side by side."""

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
