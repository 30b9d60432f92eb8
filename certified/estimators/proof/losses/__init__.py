"""The index of the losses, through which kernels reach them by `Loss.kind`."""

from certified.estimators.compiled import kernel
from certified.estimators.proof.losses import logit, poisson, softmax, squared
from certified.lifecycle.inputs import Array


@kernel
def residuals(kind: int, scores: Array, targets: Array, out: Array) -> None:
    if kind == logit.KIND:
        logit.residuals(scores, targets, out)
    elif kind == softmax.KIND:
        softmax.residuals(scores, targets, out)
    elif kind == poisson.KIND:
        poisson.residuals(scores, targets, out)
    else:
        squared.residuals(scores, targets, out)


@kernel
def factor(kind: int, scores: Array, out: Array) -> None:
    if kind == logit.KIND:
        logit.factor(scores, out)
    elif kind == softmax.KIND:
        softmax.factor(scores, out)
    elif kind == poisson.KIND:
        poisson.factor(scores, out)
    else:
        squared.factor(scores, out)


@kernel
def drift(kind: int, scores: Array, reference: Array, live: Array) -> float:
    if kind == logit.KIND:
        return logit.drift(scores, reference, live)
    if kind == softmax.KIND:
        return softmax.drift(scores, reference, live)
    if kind == poisson.KIND:
        return poisson.drift(scores, reference, live)
    return squared.drift(scores, reference, live)
