"""SKARL's claims, with their metrics and margins. A good return on Target is about 10."""

from math import log

import numpy as np

from shiftbench.suite.standard.evidence import Interval, Runs, difference, mean, ratio
from shiftbench.suite.standard.judging import Claim, Criterion

LEAD, NEGLIGIBLE = 0.1, 0.3


def _at(n_agents: int, trained_with: int) -> str:
    return "" if n_agents == trained_with else f"n_agents={n_agents}"


def _beats(other: str, shift: str = "") -> Criterion:
    def lead(runs: Runs, paper: str) -> Interval:
        return difference(runs(f"skarl{paper}", shift=shift), runs(other, shift=shift))

    return Criterion(f"Lead over {other} {shift}".strip(), lead, above=LEAD)


def _transfers(n_agents: int) -> Criterion:
    def success(runs: Runs, paper: str) -> Interval:
        return mean(runs(f"skarl{paper}", "success", shift=_at(n_agents, 64)))

    return Criterion(f"Success at M = {n_agents}", success, above=0.9)


def _gain_from_size(runs: Runs, paper: str) -> Interval:
    return difference(*(runs(f"skarl{paper}", train_n=n, shift=_at(256, n)) for n in (64, 4)))


def _against_variant(name: str, label: str, above: float, below: float = np.inf) -> Criterion:
    """SKARL's lead over a variant, whose `label` has `{}` where a preset's name goes."""

    def lead(runs: Runs, paper: str) -> Interval:
        return difference(runs(f"skarl{paper}"), runs(label.format(paper)))

    return Criterion(name, lead, above, below)


def _unaffected_by(name: str, label: str) -> Criterion:
    return _against_variant(f"Lead over {name}", label, -NEGLIGIBLE, NEGLIGIBLE)


def _exponent(name: str, column: str, most: float) -> Criterion:
    def exponent(runs: Runs, paper: str) -> Interval:
        growth = ratio(*(runs(f"skarl{paper}", column, train_n=n) for n in (64, 16)))
        return Interval(*np.log(growth) / log(64 / 16))

    return Criterion(f"Exponent of {name}", exponent, below=most)


def _decision_growth(runs: Runs, paper: str) -> Interval:
    return ratio(*(runs(f"skarl{paper}", "act_flops", shift=_at(m, 64)) for m in (1024, 4)))


CLAIMS = [
    Claim(
        "SKARL beats QMIX, QPLEX, MAPPO and MFRL at large N",
        "On Target at N = 64 the swarm's reward is 44.75, against -6.4e5, -1.9e5, 0 and -5.7e5 "
        "(Table 3).",
        "target",
        "Return, trained and deployed with 64 agents.",
        [_beats(other) for other in ("qmix", "qplex", "mappo", "mfrl")],
        train_n=64,
        paper_n=64,
    ),
    Claim(
        "SKARL transfers from 64 agents to between 4 and 256",
        "On Target, all agents arrive in 100%, 94%, 12.5% and 0% of episodes at M = 4, 16, 64 and "
        "256 (Table 5).",
        "target",
        "The share of agents on their goals, after training with 64. Our observations are local, "
        "so any agent transfers more easily here than in the paper.",
        [_transfers(n_agents) for n_agents in (4, 16, 64, 256)],
        train_n=64,
        paper_n=64,
    ),
    Claim(
        "Training on larger swarms transfers better",
        "On Target at M = 256, each agent's reward is -10.5 after training with 64, and -3.7e4 "
        "with 4 (Table 5).",
        "target",
        "Return at M = 256. Both train for as many steps, so the larger swarm has more experience.",
        [Criterion("Lead of N = 64 over N = 4", _gain_from_size, above=LEAD)],
        train_n=64,
        paper_n=64,
    ),
    Claim(
        "The RKHS gradient beats the Euclidean one",
        "Learning curves alone, on Move at N = 4 (Figure 3).",
        "target",
        "Return at N = 16, or at the paper's N = 4 with its constants.",
        [_against_variant("Lead over the Euclidean", "skarl gradient=euclidean{}", LEAD)],
        train_n=16,
        paper_n=4,
    ),
    Claim(
        "The number of anchors and the kernel hardly matter",
        "Learning curves alone, on Move at N = 4, where one anchor does as well as 32 (Figures 4 "
        "and 5).",
        "target",
        "Return at N = 16, or at the paper's N = 4 with its constants. Where nothing is learned, "
        "nothing matters.",
        [
            _unaffected_by("one anchor", "skarl anchors=1{}"),
            _unaffected_by("Gaussian kernels alone", "skarl{}, Gaussian"),
            _unaffected_by("polynomial kernels alone", "skarl{}, polynomial"),
        ],
        train_n=16,
        paper_n=4,
    ),
    Claim(
        "SKARL's cost is linear in N",
        "Linear in the size of the swarm (Table 1).",
        "target",
        "The power of N by which training grows from 16 agents to 64, and the cost of one agent's "
        "decision. With local observations, this is partly a property of the task. Time grows "
        "faster if a batch is not taken in parts that fit the cache, which we added after a first "
        "timing of these seeds.",
        [
            _exponent("training FLOPs", "train_flops", 1.1),
            _exponent("training time", "train_seconds", 1.25),
            Criterion("A decision's FLOPs, M = 1,024 over M = 4", _decision_growth, below=1.1),
        ],
        train_n=64,
        paper_n=64,
    ),
    Claim(
        "Our question: does SKARL beat DeepSets?",
        "None.",
        "target",
        "Return, after training with 16 agents.",
        [_beats("deepsets"), _beats("deepsets", _at(256, 16))],
        train_n=16,
        paper_n=16,
    ),
]
