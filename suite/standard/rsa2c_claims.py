"""RSA2C's claims, with their metrics and margins. A good return on Pendulum is about -140."""

import pandas as pd

from shiftbench.suite.report.convergence import THEOREM_EXPONENT
from shiftbench.suite.standard.evidence import Interval, Runs, difference, mean, ratio, spread_ratio
from shiftbench.suite.standard.judging import Claim, Criterion

LEAD, SMALLER_LOSS, CHEAPER = 5, 2, 0.9
BOTH, DEEP = ("rsa2c-kme", "rsa2c-cme"), ("sac", "ppo")
NOISE = "obs_noise_var=0.01"
READINGS = {"in deployment": {"shift": NOISE}, "in training too": {"variant": NOISE}}


def _improves(agent: str, other: str, options: str = "", variant: str = "") -> Criterion:
    def lead(runs: Runs, paper: str) -> Interval:
        return difference(
            *(runs(name + options + paper, variant=variant) for name in (agent, other))
        )

    return Criterion(f"Lead of {agent} over {other}", lead, above=LEAD)


def _steadier(reading: str) -> Criterion:
    def spread(runs: Runs, paper: str) -> Interval:
        return spread_ratio(*(runs(name + paper, **READINGS[reading]) for name in BOTH[::-1]))

    return Criterion(f"CME's spread over KME's, noise {reading}", spread, below=0.8)


def _more_robust(agent: str, other: str, reading: str) -> Criterion:
    def saved(runs: Runs, paper: str) -> Interval:
        def lost(label: str) -> pd.Series:
            return runs(label) - runs(label, **READINGS[reading])

        return difference(lost(other), lost(agent + paper))

    return Criterion(f"Loss of {other} less {agent}'s, noise {reading}", saved, above=SMALLER_LOSS)


def _cheaper(title: str, paper: str, column: str, metric: str) -> Claim:
    def against(agent: str, other: str) -> Criterion:
        def share(runs: Runs, paper: str) -> Interval:
            return ratio(runs(agent + paper, column), runs(other, column))

        return Criterion(f"{agent} over {other}", share, below=CHEAPER)

    criteria = [against(agent, other) for agent in BOTH for other in DEEP]
    return Claim(f"RSA2C {title} than SAC and PPO", paper, "pendulum", metric, criteria, paper_n=1)


def _within(agent: str, column: str, **bounds: float) -> Criterion:
    return Criterion(agent, lambda runs, paper: mean(runs(agent + paper, column)), **bounds)


CLAIMS = [
    Claim(
        "SHAP improves on Advanced AC and RKHS-AC",
        "On Pendulum, returns are 48% to 49% better (Figure 2): -165 and -170, against Advanced "
        "AC's -327.",
        "pendulum",
        "Return.",
        [_improves(agent, other) for agent in BOTH for other in ("advanced-ac", "rkhs-ac")],
        paper_n=1,
    ),
    Claim(
        "CME is steadier than KME under noise",
        "On Pendulum at a noise variance of 0.01, standard deviations of 51 and 271 (Table 2).",
        "pendulum",
        "The standard deviation of return over seeds, at that variance. The paper does not say "
        "whether it trains with the noise, so both readings are tried.",
        [_steadier(reading) for reading in READINGS],
        paper_n=1,
    ),
    Claim(
        "RSA2C is more robust than SAC and PPO",
        "On Pendulum at that variance, CME loses 6, KME 104, SAC 4 and PPO 1 (Table 2).",
        "pendulum",
        "The return that is lost to the noise, for CME, which the paper calls the robust one.",
        [_more_robust("rsa2c-cme", other, reading) for other in DEEP for reading in READINGS],
        paper_n=1,
    ),
    _cheaper(
        "needs fewer FLOPs for one update",
        "On Pendulum, 15 MFLOPs against SAC's 2,566 and PPO's 111 (Table 1).",
        "update_flops",
        "The FLOPs of one rollout and the update that follows it. Rollouts differ in length.",
    ),
    _cheaper(
        "needs fewer FLOPs in all",
        "It gives the cost of one update alone.",
        "train_flops",
        "The FLOPs of training for 100,000 steps.",
    ),
    _cheaper(
        "needs less time",
        "On Pendulum, 0.7 s against SAC's 7.3 s and PPO's 2.7 s, both on a GPU (Table 1).",
        "train_seconds",
        "The time to train for 100,000 steps on one core, without compilation.",
    ),
    Claim(
        "The LQR gap falls at the stated rate",
        "A bound of log^2 T / T^(1/4), plus an approximation error (Theorem 4.9).",
        "lqr",
        "The power of the steps by which the gap to the optimum falls in the second half of "
        "training. Our step sizes fall faster than the theorem's.",
        [_within(agent, "gap_exponent", below=THEOREM_EXPONENT) for agent in BOTH],
    ),
    Claim(
        "RSA2C plateaus near 1000 on Ant",
        "960 and 934 (Table 12). Doing nothing scores more.",
        "ant",
        "Return.",
        [_within(agent, "return", above=800, below=1200) for agent in BOTH],
    ),
    Claim(
        "Our question: does SHAP help when there are distractors?",
        "None.",
        "pendulum",
        "Return, with three coordinates of pure noise.",
        [_improves(agent, "advanced-ac", " kernel_variance=3", "distractors=3") for agent in BOTH],
    ),
]
