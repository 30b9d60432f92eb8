"""What a pipeline's fit and requests cost, with steps that are fixed and with steps that are fitted again."""

import argparse
import time

import numpy as np
from sklearn import clone, pipeline
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import Normalizer, OneHotEncoder, RobustScaler

import certified
from tests.benchmarks import datasets

REQUESTS = 9


def cases(folder):
    X, X_public, y, _ = datasets.synthetic(10_000, 50)
    yield "10,000 × 50, no transformer", [], X, y
    yield "10,000 × 50, Normalizer", [Normalizer()], X, y
    yield "10,000 × 50, a frozen PCA", [FrozenEstimator(PCA().fit(X_public))], X, y
    yield "10,000 × 50, RobustScaler", [RobustScaler()], X, y
    frame, _, labels, _ = datasets.adult(folder)
    numbers = make_column_selector(dtype_include="number")
    yield "Adult", [make_column_transformer((RobustScaler(), numbers), remainder=OneHotEncoder())], frame, labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="see tests/benchmarks/datasets.py")
    print("Case | fit | forget four records | the same steps fitted in scikit-learn's Pipeline, in ms")
    for name, steps, X, y in cases(parser.parse_args().folder):
        model = certified.make_pipeline(*steps, certified.LogisticRegression())
        model.fit(X[:100], y[:100])  # which compiles the solver
        fit = model.fit(X, y, subjects=np.arange(len(y)) // 4).cost_.seconds
        forgets = []
        refits = []
        for subject in range(REQUESTS):
            model.forget(subject)
            forgets.append(model.cost_.seconds)
            started = time.perf_counter()
            pipeline.make_pipeline(*clone(steps), certified.LogisticRegression()).fit(X, y)
            refits.append(time.perf_counter() - started)
        print(f"{name} | {1e3 * fit:,.0f} | {1e3 * np.median(forgets):,.2f} | {1e3 * np.median(refits):,.0f}")


if __name__ == "__main__":
    main()
