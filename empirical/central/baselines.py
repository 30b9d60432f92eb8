"""Retraining, and the two methods of Graves, Nagisetty and Ganesh (2021) that need no log."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from certified.errors import integer
from empirical.central.sgd import Central
from empirical.lifecycle.base import MAX_PASSES
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State


@dataclass(eq=False, kw_only=True)
class Retrain(Central):
    """Train from the initial weights again after each deletion.

    This is the reference for the other methods, and the only one of them that erases a record.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    epochs : int, default=10
        The epochs of a fit.
    recovery : int, default=0
        The epochs of training after each deletion.
    learning_rate : float, default=0.05
        The step size of plain SGD.
    batch_size : int, default=64
        The most records in a batch.
    loss : {"cross-entropy", "squared"}, default="cross-entropy"
        The training loss. The squared one is taken on one-hot labels.
    device : str, optional
        Where the records stay and training runs. The default is CUDA, then Apple's GPU, then the CPU.
    random_state : int, optional
        It makes runs repeat, on one device with one number of threads.

    Examples
    --------
    >>> import empirical
    >>> from empirical import data, networks
    >>> digits = data.load("digits")
    >>> model = empirical.Retrain(networks.mlp(digits.shape, 10), epochs=2).fit(digits.X, digits.y)
    >>> model.delete([17, 42]).predict_proba(digits.X_test[:5]).shape
    (5, 10)
    """

    _retrains: ClassVar[bool] = True


@dataclass(eq=False, kw_only=True)
class FineTune(Central):
    """Only go on training on the remaining records after a deletion.

    Graves, Nagisetty and Ganesh (2021) call this naive retraining. Nothing is proved about what it forgets.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    epochs : int, default=10
        The epochs of a fit.
    recovery : int, default=1
        The epochs of training after each deletion.
    learning_rate : float, default=0.05
        The step size of plain SGD.
    batch_size : int, default=64
        The most records in a batch.
    loss : {"cross-entropy", "squared"}, default="cross-entropy"
        The training loss. The squared one is taken on one-hot labels.
    device : str, optional
        Where the records stay and training runs. The default is CUDA, then Apple's GPU, then the CPU.
    random_state : int, optional
        It makes runs repeat, on one device with one number of threads.

    Examples
    --------
    >>> import empirical
    >>> from empirical import data, networks
    >>> digits = data.load("digits")
    >>> model = empirical.FineTune(networks.mlp(digits.shape, 10), epochs=2).fit(digits.X, digits.y)
    >>> model.delete([17, 42]).predict_proba(digits.X_test[:5]).shape
    (5, 10)
    """

    recovery: int = 1

    def _forget(self, state: State, gone: Records) -> State:
        return state.renormalised()


@dataclass(eq=False, kw_only=True)
class Relabel(Central):
    """Train on the remaining records, and on copies of the deleted ones with random wrong labels.

    The method is that of Graves, Nagisetty and Ganesh (2021). The copies last for the request alone. Nothing is
    proved about what it forgets.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    copies : int, default=5
        The copies of each deleted record. `delete_class` makes one.
    relabel_epochs : int, default=1
        The epochs of training with the copies.
    epochs : int, default=10
        The epochs of a fit.
    recovery : int, default=0
        The epochs of training after each deletion.
    learning_rate : float, default=0.05
        The step size of plain SGD.
    batch_size : int, default=64
        The most records in a batch.
    loss : {"cross-entropy", "squared"}, default="cross-entropy"
        The training loss. The squared one is taken on one-hot labels.
    device : str, optional
        Where the records stay and training runs. The default is CUDA, then Apple's GPU, then the CPU.
    random_state : int, optional
        It makes runs repeat, on one device with one number of threads.

    Examples
    --------
    >>> import empirical
    >>> from empirical import data, networks
    >>> digits = data.load("digits")
    >>> model = empirical.Relabel(networks.mlp(digits.shape, 10), epochs=2).fit(digits.X, digits.y)
    >>> model.delete([17, 42]).predict_proba(digits.X_test[:5]).shape
    (5, 10)
    """

    copies: int = 5
    relabel_epochs: int = 1

    def _check_settings(self) -> None:
        super()._check_settings()
        self.copies = integer("copies", self.copies, 1, 1000)
        self.relabel_epochs = integer("relabel_epochs", self.relabel_epochs, 1, MAX_PASSES)

    def _forget(self, state: State, gone: Records) -> State:
        return self._train_on_wrong_labels(state, gone, self.copies)

    def _forget_class(self, state: State, gone: Records) -> State:
        return self._train_on_wrong_labels(state, gone, 1)

    def _train_on_wrong_labels(self, state: State, gone: Records, copies: int) -> State:
        classes = state.network.classes
        rng = state.generator("labels", state.request)
        offsets = rng.integers(1, classes, copies * len(gone))
        wrong_labels = (np.tile(gone.labels, copies) + offsets) % classes
        labels = np.r_[state.records.labels, wrong_labels]
        slots = np.r_[state.records.slots, np.tile(gone.slots, copies)]
        for _ in range(self.relabel_epochs):
            state = self._train_on(state, self._batches(state, labels), slots)
            state = state._replace(passes=state.passes + 1)
        return state.renormalised()
