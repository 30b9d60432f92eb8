"""What the experiments share: the data, the network and how it is trained."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

import certified
from empirical.data import Images
from proofs_check.runtime.resume import file_name, write_json

WORTH_SAVING = 60  # seconds of a fit


@dataclass(frozen=True)
class Setup:
    data: Images
    build: Callable[..., Any]  # (shape, classes, seed=) → a network
    seeds: range
    clients: tuple[int, ...]
    participation: float | None
    splits: tuple[float | None, ...]  # Dirichlet's β, or None for IID
    rounds: tuple[int, ...]
    recovery: int
    inset: int  # the trigger's
    epochs: int
    shadows: int
    requests: int
    training: dict[str, Any]  # learning_rate, batch_size and device
    folder: Path | None = None  # where fits can be resumed from

    def network(self, seed: int) -> Any:
        return self.build(self.data.shape, len(self.data.classes), seed=seed)

    def accuracy(self, release: Any) -> float:
        return float(np.mean(release.predict(self.data.X_test) == self.data.y_test))

    def fitted(self, name: str, model: Any, X: Any, y: Any, **more: Any) -> tuple[Any, certified.Cost]:
        """`model` after `fit`, and what that cost. Neither a finished fit nor a part of one is lost to a kill."""
        if self.folder is None:
            return model.fit(X, y, **more), model.cost_
        stem = self.folder / file_name(name)
        saved = stem.with_suffix(".npz")
        cost = stem.with_suffix(".json")
        if cost.exists():
            loaded = certified.load(saved, network=model.network, device=model.device)
            return loaded, certified.Cost(**json.loads(cost.read_text()))
        model.fit(X, y, checkpoint=stem.with_suffix(".part"), **more)
        if model.cost_.seconds > WORTH_SAVING:
            model.save(saved)
            write_json(cost, asdict(model.cost_))
        return model, model.cost_
