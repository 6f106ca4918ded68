"""Each hot path's rate of FLOPs, as a share of the machine's rate in a large matrix product."""

import timeit

from shiftbench.suite.core.flops import count_flops

from .workloads import agents, rkhs, tasks
from .workloads.programs import Program, normal


class MatrixProduct(Program):
    def build(self):
        return lambda matrices, _: (None, matrices[0] @ matrices[1]), [normal(1024, 1024)] * 2, None


HOT_PATHS = {
    "A product of 1,024 x 1,024 matrices": (MatrixProduct,),
    "Gram matrix, d = 105": (rkhs.GramMatrix, 105),
    "Gaussian kernel values and slopes": (rkhs.KernelValuesAndSlopes, "gaussian"),
    "Projection on 32 anchors": (rkhs.Projection, 32),
    "Dictionary of 1,024 centres": (rkhs.Dictionary,),
    "KME Shapley values, d = 24": (rkhs.ShapleyValues, "kme", 24),
    "CME Shapley values, d = 24": (rkhs.ShapleyValues, "cme", 24),
    "Coverage steps, N = 16": (tasks.Steps, "coverage"),
    "Coverage steps, N = 256": (tasks.LargeSwarmSteps, 256),
    **{
        f"An update of `{name}`": (agents.Update, name)
        for name in ("skarl", "qmix", "mappo", "rsa2c-kme", "sac", "ppo")
    },
}


def rate(kind, *params):
    workload = kind()
    workload.setup(*params)
    flops = count_flops(workload.function, workload.fixed, workload.carry)
    return flops / min(timeit.repeat(workload.time_call, number=1, repeat=10))


if __name__ == "__main__":
    rates = {name: rate(*workload) for name, workload in HOT_PATHS.items()}
    print("| Work | GFLOP/s | Share |\n|---|--:|--:|")
    for name, found in rates.items():
        print(f"| {name} | {found / 1e9:.0f} | {found / next(iter(rates.values())):.0%} |")
