"""The gradient in float64, in one pass that reads each record from memory once."""

from typing import Any

import numpy as np

from certified.estimators.compiled import kernel, summing
from certified.estimators.proof import losses
from certified.estimators.proof import rows as products
from certified.estimators.proof.bounds import UNIT
from certified.estimators.proof.instructions import LANES
from certified.estimators.proof.objective import Anchor, Objective
from certified.estimators.proof.rows import Rows
from certified.estimators.threads import shares
from certified.lifecycle.inputs import Array

_BLOCK_ENTRIES = 2048  # stay in the cache between a block's two products
_BLOCK_ROWS = 256
_RUN_ROWS = 1024  # are summed apart, which keeps the chains of additions short


def evaluate(objective: Objective, point: Array) -> Anchor:
    table = objective.table
    params = point[0]
    scores = np.empty((len(table.rows.live), objective.loss.outputs))
    scores[table.used :] = 0
    row_length = table.entries // table.used + 1
    # Small dense blocks keep the memory busy. Several outputs go over a block eight at a time, so theirs are large.
    entries = _BLOCK_ENTRIES * (1 if table.dense and objective.loss.outputs == 1 else 16)
    block = min((entries // row_length + 4) // 4 * 4, _BLOCK_ROWS)
    run = max(_RUN_ROWS, 32 * table.width // row_length)  # each run adds a whole vector

    def sweep(first: int, end: int) -> tuple[Array, float]:
        return _sweep(objective.rows, objective.loss.kind, params, first, end, block, run, scores)

    effort = 1 if table.dense and objective.loss.outputs == 1 else 2.5
    parts = shares(sweep, table.used, effort * table.entries + 8 * scores.size)
    gradient, square = parts[0]
    for other_gradient, other_square in parts[1:]:
        gradient += other_gradient
        square += other_square
    _add_penalties(gradient, params, objective.penalty, objective.stiffness, objective.intercept)
    chain = min(run, table.used) + table.used // run + 2 * len(parts)
    terms = products.score_chain(table.longest, table.dense, objective.loss.outputs)
    errors = objective.errors(UNIT, params, scores, None, chain, square, terms)
    error = objective.penalty_error(UNIT, params)
    return Anchor(point, gradient, error, errors.spill, scores, errors.score, square, errors.square)


def edit(objective: Objective, anchor: Anchor, slots: Any, sign: int) -> None:
    """Add records to the anchor's gradient, or take them out."""
    params = anchor.point[0]
    arguments = objective.rows, objective.loss.kind, objective.intercept, params, slots, sign
    square = _edit(*arguments, anchor.gradient, anchor.error, anchor.scores)
    errors = objective.errors(UNIT, params, anchor.scores, slots, len(slots), square)
    anchor.spill += errors.spill
    anchor.score_error = max(anchor.score_error, errors.score)
    anchor.residual_square += sign * square
    anchor.residual_square_error += errors.square + UNIT * abs(anchor.residual_square)


@kernel
def _in_lanes(groups: int, height: int) -> Array:
    """Zeros of shape (groups, height, LANES), aligned so that no eight lie across two cache lines."""
    room = np.zeros((groups * height + 1) * LANES)
    start = np.intp(-(np.intp(room.ctypes.data) // 8) % LANES)
    return room[start : start + groups * height * LANES].reshape(groups, height, LANES)


@kernel
def _working_copy(params: Array) -> tuple[Array, Array]:
    """θ in the shape that the products take, and zeros of that shape."""
    height, outputs = params.shape
    if outputs == 1:
        return params.reshape(1, height, 1), np.zeros((1, height, 1))
    groups = -(-outputs // LANES)
    copy = _in_lanes(groups, height)
    for row in range(height):
        for output in range(outputs):
            copy[output // LANES, row, output % LANES] = params[row, output]
    return copy, _in_lanes(groups, height)


@kernel
def _flush(working: Array, total: Array) -> None:
    """Add a working copy to `total`, and empty it."""
    if total.shape[1] == 1:  # vectorises
        flat_total = total.reshape(-1)
        flat_working = working.reshape(-1)
        for row in range(len(flat_total)):
            flat_total[row] += flat_working[row]
            flat_working[row] = 0
        return
    for output in range(total.shape[1]):
        for row in range(len(total)):
            total[row, output] += working[output // LANES, row, output % LANES]
            working[output // LANES, row, output % LANES] = 0


@summing
def _weigh(residuals: Array, weights: Array, signs: Array) -> tuple[float, float]:
    """Multiply each record's residuals by its weight and its sign of 0 or ±1. Returns their sum, and Σ weight × r²."""
    total = square = 0.0
    if residuals.shape[1] == 1:
        flat = residuals.reshape(-1)
        for record in range(len(signs)):
            residual = flat[record] * signs[record]
            flat[record] = residual * weights[record]
            total += flat[record]
            square += flat[record] * residual
        return total, square
    for record in range(len(signs)):
        for output in range(residuals.shape[1]):
            residual = residuals[record, output] * signs[record]
            residuals[record, output] = residual * weights[record]
            square += residuals[record, output] * residual
    return total, square


@kernel
def _add_block(rows: Rows, kind: int, params: Array, first: int, signs: Array, scores: Array, total: Array) -> float:
    """Write the scores of the slots from `first` on, and add their gradients to `total`. See `_weigh`."""
    count = len(signs)
    outputs = scores.shape[1]
    end = first + count
    own_scores = scores[first:end]
    residuals = np.empty((count, outputs))
    if outputs == 1:
        flat_params = params.reshape(-1)
        flat_total = total.reshape(-1)
        starts = rows.starts[first : end + 1]
        stored = rows.values[starts[0] : starts[count]]
        block = stored.reshape(count, rows.width) if rows.dense else stored.reshape(1, len(stored))
        if rows.dense:
            products.dense_scores(block, flat_params, flat_params[-1], own_scores.reshape(-1))
        else:
            products.sparse_scores(
                rows.values, rows.indices, starts, flat_params, flat_params[-1], own_scores.reshape(-1)
            )
        losses.residuals(kind, own_scores, rows.targets[first:end], residuals)
        residual_sum, square = _weigh(residuals, rows.weights[first:end], signs)
        flat_total[-1] += residual_sum
        if rows.dense:
            products.dense_pull(block, residuals.reshape(-1), flat_total)
        else:
            products.sparse_pull(rows.values, rows.indices, starts, residuals.reshape(-1), flat_total)
        return square
    lanes = np.zeros((count, LANES))
    for group in range(len(params)):
        products.lane_scores(rows, first, params[group], lanes)
        for record in range(count):
            for lane in range(min(LANES, outputs - group * LANES)):
                own_scores[record, group * LANES + lane] = lanes[record, lane]
    losses.residuals(kind, own_scores, rows.targets[first:end], residuals)
    _, square = _weigh(residuals, rows.weights[first:end], signs)
    for group in range(len(params)):
        for record in range(count):
            for lane in range(min(LANES, outputs - group * LANES)):
                lanes[record, lane] = residuals[record, group * LANES + lane]
        products.lane_pull(rows, first, lanes, total[group])
    return square


@kernel
def _sweep(
    rows: Rows, kind: int, params: Array, first: int, end: int, block: int, run: int, scores: Array
) -> tuple[Array, float]:
    working_params, working_total = _working_copy(params)
    total = np.zeros(params.shape)
    square = 0.0
    for run_start in range(first, end, run):
        run_end = min(run_start + run, end)
        for start in range(run_start, run_end, block):
            live = rows.live[start : min(start + block, run_end)]
            square += _add_block(rows, kind, working_params, start, live, scores, working_total)
        _flush(working_total, total)
    return total, square


@kernel
def _add_penalties(gradient: Array, params: Array, penalty: Array, stiffness: Array, intercept: bool) -> None:
    outputs = params.shape[1]
    for output in range(0 if intercept else outputs):
        gradient[-1, output] = 0
    if outputs == 1:  # vectorises, and has no stiffness
        flat_gradient = gradient.reshape(-1)
        flat_params = params.reshape(-1)
        for row in range(len(flat_params)):
            flat_gradient[row] += penalty[row] * flat_params[row]
        return
    for row in range(len(params)):
        shared = 0.0
        for output in range(outputs):
            shared += params[row, output]
        for output in range(outputs):
            gradient[row, output] += penalty[row] * params[row, output] + stiffness[row] * shared


@kernel
def _edit(
    rows: Rows,
    kind: int,
    intercept: bool,
    params: Array,
    slots: Any,
    sign: int,
    gradient: Array,
    error: Array,
    scores: Array,
) -> float:
    working_params, working_total = _working_copy(params)
    signs = np.full(1, float(sign))
    square = 0.0
    for slot in slots:
        square += _add_block(rows, kind, working_params, slot, signs, scores, working_total)
    if not intercept:
        for group in range(len(working_total)):
            for lane in range(working_total.shape[2]):
                working_total[group, -1, lane] = 0
    _flush(working_total, gradient)
    for row in range(len(gradient)):
        for output in range(gradient.shape[1]):
            error[row] += UNIT * abs(gradient[row, output])
    return square
