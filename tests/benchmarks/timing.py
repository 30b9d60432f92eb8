"""What the benchmarks share."""

import argparse
import time

import numpy as np


def mnist_path(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--mnist", metavar="FILE", help="mnist.npz; without it, random rows of the same shape")
    return parser.parse_args().mnist


def side_by_side(contenders, rounds=15, repeats=10):
    """Median milliseconds for each named function, taking turns so that all meet the same machine."""
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, function in contenders.items():
            for _ in range(repeats):
                started = time.perf_counter()
                function()
                times[name].append(time.perf_counter() - started)
    return {name: 1e3 * float(np.median(each)) for name, each in times.items()}
