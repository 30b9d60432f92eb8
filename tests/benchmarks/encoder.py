"""An exact head on the frozen all-MiniLM-L6-v2, on the SMS Spam Collection.

It needs `sentence-transformers`, which is no dependency, and downloads the encoder.
"""

import argparse
import csv
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import linear_model, pipeline
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

import certified

C = 10.0
DELETIONS = 200


class Encoder(TransformerMixin, BaseEstimator):
    def __init__(self, name="sentence-transformers/all-MiniLM-L6-v2"):
        self.name = name

    def fit(self, X=None, y=None):
        from sentence_transformers import SentenceTransformer

        self.network_ = SentenceTransformer(self.name, device="cpu")
        return self

    def transform(self, X):
        return self.network_.encode(list(X))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="it holds SMSSpamCollection")
    path = Path(parser.parse_args().folder, "SMSSpamCollection")
    frame = pd.read_csv(path, sep="\t", header=None, quoting=csv.QUOTE_NONE)
    X, X_test, y, y_test = train_test_split(frame[1].tolist(), frame[0].to_numpy(str), test_size=0.2, random_state=0)
    print(f"{len(X)} messages to train on and {len(X_test)} to test, of which {np.mean(y_test == 'ham'):.2%} are ham")

    encoder = FrozenEstimator(Encoder().fit())
    model = certified.make_pipeline(encoder, certified.LogisticRegression(C=C)).fit(X, y)
    print(f"certified head: {model.score(X_test, y_test):.2%}, fitted in {model.cost_.seconds:.1f} s")

    peer = linear_model.LogisticRegression(alpha=1 / C, tol=1e-8, max_iter=10_000)
    started = time.perf_counter()
    vectors = encoder.transform(X)
    print(f"encoding in batches: {time.perf_counter() - started:.1f} s")
    print(f"scikit-learn's head: {peer.fit(vectors, y).score(encoder.transform(X_test), y_test):.2%}")
    print(
        f"scikit-learn on TF-IDF: {pipeline.make_pipeline(TfidfVectorizer(), peer).fit(X, y).score(X_test, y_test):.2%}"
    )

    gone = np.random.default_rng(0).choice(len(X), DELETIONS, replace=False)
    seconds = []
    for key in gone:
        model.delete(key)
        seconds.append(model.cost_.seconds)
    print(f"a deletion: median {1e3 * np.median(seconds):.2f} ms, mean {1e3 * np.mean(seconds):.2f} ms")
    print(f"after {DELETIONS} deletions: {model.score(X_test, y_test):.2%}")

    rest = model.ids_
    fresh = certified.make_pipeline(encoder, certified.LogisticRegression(C=C)).fit([X[key] for key in rest], y[rest])
    equal = fresh.release_.params.tobytes() == model.release_.params.tobytes()
    print(f"a fresh fit on the remaining texts: {fresh.cost_.seconds:.1f} s; equal to the bit: {equal}")


if __name__ == "__main__":
    main()
