"""Subspace-based federated unlearning (Li, Shen, Sun, Hu, Hu and Tao 2023)."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from certified.errors import integer, real
from empirical.engine.flat_network import Network
from empirical.federated.ascent import Ascending
from empirical.federated.referee import Referee
from empirical.federated.sampling import even_sample
from empirical.federated.subspace import Subspace, check_called, linear_layers
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State

# The lengths of step that are tried, as multiples of the parameters' length.
RELATIVE_LENGTHS = 2 ** np.arange(-7, 2.1, 0.5)


@dataclass(eq=False, kw_only=True)
class SFU(Ascending):
    """Forget clients by gradient ascent, projected away from the other clients' inputs.

    This is subspace-based federated unlearning (Li, Shen, Sun, Hu, Hu and Tao 2023). Training is that of `FedAvg`.
    The leaving clients ascend a loss, which gives a change D. The others give each layer's inputs on a sample of their
    records. The server keeps the inputs' leading singular vectors U, and steps along D − D U Uᵀ. It tries the paper's
    step and longer ones, and takes the one with the lowest score. Nothing is proved about what it forgets.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    energy : float, default=0.99
        The share of the inputs' squared length that U holds.
    samples : int, default=1000
        The records that the other clients give in all.
    factor_spread : float, default=0.5
        Each input is scaled by a random factor within this of 1. That is not differential privacy.
    ascent_loss : {"doubt", "training"}, default="doubt"
        The loss to ascend. The papers use "training", whose gradient comes from the records that are already wrong,
        and can make the rest more certain. "doubt" is log(1 − p) for the label's probability p, whose gradient comes
        from the records that are still remembered.
    ascent_steps : int, default=20
        The steps that the leaving clients take.
    ascent_clip : float, default=1.0
        The length to which the ascent's gradients are clipped.
    caution : float, default=2.0
        A candidate's score is the mean probability of the leaving records' labels, plus this times the harm. The harm
        is the mean total variation of the predictions on the other clients' records.
    harm_limit : float, default=0.02
        The most harm that is allowed to any candidate but the first.
    rounds : int, default=100
        The rounds of a fit.
    participation : float, default=1.0
        The share of the clients that takes part in a round.
    local_epochs : int, default=1
        The epochs that a client trains for in a round.
    recovery : int, default=0
        The rounds of training after each deletion.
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

    Notes
    -----
    Linear and convolutional layers are projected, and normalisation layers keep their parameters. Any other trained
    layer, or one that shares its weights, is refused by name: freeze it to go on. Each deletion does its own harm, so
    use `recovery` when many clients leave.

    Examples
    --------
    >>> import empirical
    >>> from empirical import data, networks
    >>> digits = data.load("digits")
    >>> model = empirical.SFU(networks.mlp(digits.shape, 10), rounds=2)
    >>> model = model.fit(digits.X, digits.y, clients=data.iid(digits.y, 3))
    >>> release = model.delete([0])
    >>> sorted(model.ids_)
    [1, 2]
    """

    energy: float = 0.99
    samples: int = 1000
    factor_spread: float = 0.5

    def _check_settings(self) -> None:
        super()._check_settings()
        self.energy = real("energy", self.energy, 0.01, 1, closed=True)
        self.samples = integer("samples", self.samples, 1, 10**9)
        self.factor_spread = real("factor_spread", self.factor_spread, 0, 0.99, closed=True)
        linear_layers(self.network)

    def _check_network(self, network: Network) -> None:
        super()._check_network(network)
        check_called(network)

    def _forget(self, state: State, gone: Records) -> State:
        state = state.renormalised()
        network = state.network
        rng = state.generator("subspace", state.request)
        rows = even_sample(state.records, self.samples, rng)
        (change,) = deque(self._ascent(state, gone), maxlen=1)  # Only the last step's change is kept.
        subspace = Subspace(network, state.weights, rows, self.energy, self.factor_spread, rng)
        direction = subspace.project(change)
        length = float(direction.norm())
        scales = [1.0]  # This is the paper's step.
        # If only rounding is left of the change, it must not be magnified.
        if length > 1e-6 * change.norm():
            lengths = RELATIVE_LENGTHS * float(state.weights[: network.size].norm())
            scales += [scale for scale in lengths / length if scale > 1]
        candidates = (network.moved(state.weights, direction * scale) for scale in scales)
        referee = Referee(state, gone, self.caution, self.harm_limit)
        return state._replace(weights=referee.choose(candidates))
