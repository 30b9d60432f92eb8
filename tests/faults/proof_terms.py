"""Each term of the estimators' proof, taken out in turn.

The two rounding terms of `Prover.try_step` each cover for the other, so they are taken out together. Its factor
`highest` has no fault, since the division by `lowest` covers for it.
"""

from certified.estimators.proof import balls, bounds, compensated, diagonal, hessian, plain, rounding
from certified.estimators.proof.diagonal import Diagonal
from certified.estimators.proof.grid import Grid
from certified.estimators.proof.hessian import Hessian
from certified.estimators.proof.objective import Anchor, Objective
from certified.estimators.proof.prover import Prover, _checked
from tests.faults.planting import rewritten


def without(name, function, term, *claims, leaving="0.0"):
    """`term` is a piece of the function's source, as `ast.unparse` writes it. Several go at once as a tuple."""
    if isinstance(term, tuple) and isinstance(leaving, str):
        leaving = (leaving,) * len(term)
    rewritten(f"no_{name}", function, term, leaving, *(f"estimator-{claim}" for claim in claims))


def formula(function, name, term, *claims, leaving="0.0"):
    """A term of `bounds`, which its own inequality's claim must catch."""
    own = "inequality/" + function.__name__.replace("_", "-")
    without(f"{name}_in_{function.__name__}", function, term, own, *claims, leaving=leaving)


formula(bounds.score_error, "unit_for_each_term", "terms + 3", leaving="3")
formula(bounds.score_error, "unit_for_the_products", "terms + 3", leaving="terms")
formula(bounds.residual_error, "error_of_the_scores", "curvature * score_error", "gradient/plain", "gradient/pairs")
formula(bounds.residual_error, "own_rounding", "own_units * unit * math.sqrt(weight)")
formula(bounds.sum_error, "unit_for_each_addition", "chain + 3", leaving="3")
formula(bounds.sum_error, "unit_for_the_products", "chain + 3", leaving="chain")
formula(bounds.product_error, "first_order", "2 * size")
formula(bounds.product_error, "second_order", "2 * size + error", leaving="2 * size")
formula(bounds.lowest_curvature, "residual_of_the_inverse", "deviation + ", "hessian/lowest", leaving="")
formula(bounds.lowest_curvature, "matrix_error", " + matrix_error", "hessian/lowest", leaving="")
formula(bounds.lowest_curvature, "drift", "-drift", "hessian/lowest")
formula(bounds.distance, "leverage", "SLACK * leverage * gradient_norm", "enclosure/anchor")
formula(
    bounds.distance,
    "condition_that_nu_r_is_below_1",
    "gradient_norm / margin if margin > 0 else math.inf",
    leaving="gradient_norm / (margin if margin > 0 else lowest)",
)
formula(bounds.hessian_change, "drift", "drift + motion", "enclosure/step", leaving="motion")
formula(bounds.hessian_change, "motion", "motion / 2 +", "enclosure/step", leaving="")
formula(bounds.hessian_change, "square_of_the_motion", "motion * motion / 24")
formula(bounds.distance_after_step, "residual", "residual + hessian", "enclosure/step", leaving="hessian")
formula(bounds.distance_after_step, "hessian_error", "hessian_error * step", "enclosure/step", "sabotage")
formula(bounds.distance_after_step, "motion", "motion / 2", "enclosure/step")
formula(bounds.distance_after_step, "lowest", " / lowest", "enclosure/step", leaving="")
formula(bounds.intercept_curvature, "coefficients", "weighted_squares + ", "hessian/diagonal", leaving="")
formula(bounds.residual_shift, "lowest", "math.sqrt(lowest)", leaving="1")

# The gradient.
without("rounding_of_a_pass", Objective.errors, "bounds.sum_error(unit, chain + 1, size)", "gradient/plain")
without("spill_of_a_plain_pass", plain.evaluate, "errors.spill", "gradient/plain")
without("spill_of_a_pass_in_pairs", compensated.evaluate, "errors.spill", "gradient/pairs")
without("growth_of_poissons_curvature", Objective.errors, "growth * ", "gradient/plain", leaving="")
without("allowance_for_light_records", Objective.errors, "math.sqrt(table.lightest)", "gradient/plain", leaving="1")
without("residuals_error_in_their_square", Objective.errors, "bounds.product_error(size, own)", "gradient/plain")
without(
    "rounding_of_the_residuals_square",
    Objective.errors,
    "bounds.sum_error(bounds.UNIT, table.used + 2, square)",
    "gradient/pairs",
)
without(
    "rounding_of_the_penalty", Objective.penalty_error, "bounds.sum_error(unit, outputs + 1, 1.0)", "gradient/plain"
)
without("rounding_of_pairs_to_floats", compensated.evaluate, "UNIT * np.abs(gradient).sum(axis=1)", "gradient/pairs")
without("rounding_of_balls_to_floats", balls.evaluate, "UNIT * np.abs(gradient)", "gradient/balls")
without("rounding_of_the_square_in_balls", balls.evaluate, "UNIT * float(square)", "gradient/balls")
without("spill_of_an_edit", plain.edit, "errors.spill", "gradient/edits")
without("score_error_of_an_edit", plain.edit, "errors.score", "gradient/edits")
without("square_error_of_an_edit", plain.edit, "errors.square", "gradient/edits")
without("rounding_of_an_edited_square", plain.edit, "UNIT * abs(anchor.residual_square)", "gradient/edits")
without("rounding_of_an_edited_gradient", plain._edit, "UNIT * abs(gradient[row, output])", "gradient/edits")
without("rounding_of_a_new_penalty", Prover._follow_penalty, "sum_error(UNIT", "gradient/edits", leaving="sum_error(0")
without("gradient_of_a_new_penalty", Prover._follow_penalty, "gradient += change", "gradient/edits", leaving="gradient")

# The Hessian.
without("rounding_of_the_gram_matrix", Hessian.__init__, "condition * condition", "hessian/gram")
without("square_of_the_condition", Hessian.__init__, "condition * condition", "hessian/gram", leaving="condition")
without(
    "rounding_of_whitened_rows", Hessian.__init__, "bounds.product_error(math.sqrt(trace), row_error)", "hessian/rows"
)
without("rounding_of_their_sum", Hessian.__init__, "bounds.sum_error(UNIT, found.chain, trace)", "hessian/rows")
without("rounding_of_an_edited_row", Hessian.edit, "bounds.sum_error(UNIT, terms, condition)", "hessian/edits")
without(
    "rounding_of_an_edited_matrix", Hessian.edit, "loss.outputs, largest", "hessian/edits", leaving="loss.outputs, 0"
)
without("loss_of_curvature_on_deletion", Hessian.edit, "self.deviation = deviation", "hessian/lowest")
without("reference_of_an_addition", Hessian.edit, "self.reference[slots] = anchor.scores[slots]", "hessian/drift")
without("leverage_of_an_addition", Hessian.edit, "self.leverage = added", "hessian/leverage")
without("rounding_of_that_leverage", Hessian.edit, "bounds.sum_error(UNIT, terms, row_condition)", "hessian/leverage")
without("rounding_of_the_leverage", Hessian.measure_leverage, " + error", "hessian/leverage", leaving="")
without(
    "light_records_in_the_leverage",
    Hessian.measure_leverage,
    "math.sqrt(table.lightest)",
    "hessian/leverage",
    leaving="1",
)
without(
    "unweighted_rows_in_the_leverage",
    Hessian.measure_leverage,
    "weights=table.rows.live",
    "hessian/leverage",
    leaving="",
)
without(
    "rate_in_the_leverage", Hessian.measure_leverage, "objective.loss.curvature_rate * ", "hessian/leverage", leaving=""
)
without("drift_of_the_scores", Hessian.follow, "self._score_change + ", "hessian/drift", "sabotage", leaving="")
without("drift_of_the_scores_errors", Hessian.follow, "anchor.drift", "hessian/drift")
without(
    "drift_of_an_additions_error",
    Hessian.edit,
    "self._score_drift = self._score_change + anchor.drift",
    "hessian/drift",
)
without("score_error_in_the_drift", Anchor.drift.fget, "4 * self.score_error", "hessian/drift")
without("drift_of_the_penalty", Hessian.drift.fget, "self._penalty_drift", "hessian/drift")
without(
    "rounding_of_the_whitened_gradient",
    Hessian.whiten,
    "bounds.sum_error(UNIT, len(gradient), size)",
    "hessian/gradient",
)
for name, kernel in (("whitened", hessian._whiten), ("scaled", diagonal._whiten)):
    without(f"row_error_in_the_{name}_gradient", kernel, "error[row] + ", "hessian/gradient", leaving="")
    without(f"spill_in_the_{name}_gradient", kernel, "spill * norms[row]", "hessian/gradient")
without(
    "price_of_the_free_intercept", Diagonal.__init__, "self.lengths[:-1] /= math.sqrt(1 - _SPENT)", "hessian/diagonal"
)
without("deleted_records_left_out", Diagonal.__init__, "slots = slots[table.rows.live[slots] > 0]", "hessian/diagonal")
without(
    "weights_in_the_diagonal",
    Diagonal.__init__,
    "objective.rows.weights[slots]",
    "hessian/diagonal",
    leaving="np.ones(len(slots))",
)
without("rows_in_the_diagonals_leverage", Diagonal.__init__, "squares.max(initial=0)", "hessian/diagonal")
without("intercept_in_the_diagonals_leverage", Diagonal.__init__, "self.lengths[-1, 0]", "hessian/diagonal")
without("drift_in_the_diagonal", Diagonal.lowest, "self._drift", "hessian/diagonal-drift")

# The enclosure.
without(
    "gradient_error_in_the_distance",
    Prover.try_step,
    "whitened.norm + whitened.error",
    "enclosure/step",
    leaving="whitened.norm",
)
without("gradient_error_after_the_step", Prover.try_step, "+= whitened.error + ", "enclosure/step", leaving="+= ")
without(
    "matrix_error_after_the_step", Prover.try_step, "= found.error + highest", "enclosure/step", leaving="= highest"
)
without("motion", Prover.try_step, "found.leverage * radius", "enclosure/step")
without(
    "rounding_of_the_step",
    Prover.try_step,
    ("bounds.sum_error(UNIT, len(step), size)", "bounds.sum_error(UNIT, len(step), length)"),
    "enclosure/rounding",
)
without("gradient_error_at_the_anchor", Prover.try_anchor, " + whitened.error", "enclosure/anchor", leaving="")

# The cells.
without(
    "margin",
    rounding._cells,
    "errors[row, output] * density",
    "cells/margin",
    "cells/optimum",
    "cells/ties",
    "sabotage",
)
without("rounding_in_the_margin", rounding._cells, "8 * UNIT * (1 + abs(low))", "cells/margin")
without(
    "coefficients_error_in_the_intercepts",
    rounding.recentre,
    "abs(factor.real) *",
    "cells/margin",
    leaving="(row == height - 1) *",
)
without("shift_in_the_centring", rounding.recentre, "-shift[row]", "cells/margin", "cells/optimum")
without("radius_in_balls", balls.finest_cells, "arb(0, 1)", "cells/margin")
without(
    "shift_of_the_residuals",
    Prover._round,
    "SLACK * bounds.residual_shift",
    "cells/halvings",
    leaving="0 * bounds.residual_shift",
)
without("square_error_below", Grid.halvings, "square - square_error", "cells/halvings", leaving="square")
without("square_error_above", Grid.halvings, "abs(square) + square_error", "cells/halvings", leaving="square")

# What keeps the search from misleading the prover.
without(
    "check_that_a_points_parts_are_ordered",
    _checked,
    "not _ordered(point.reshape(len(point), -1))",
    "sabotage",
    leaving="not (np.abs(point) < 1e100).all()",
)
without(
    "forgetting_of_a_stale_gram_matrix",
    Prover._moved,
    "self._gram: hessian.Gram | None = None",
    "sabotage",
    leaving="self._gram = getattr(self, '_gram', None)",
)
without(
    "forgetting_of_a_stale_gradient",
    Prover.evaluate,
    "self._moved()",
    "sabotage",
    leaving="self._gram = self.exact = None",
)
without(
    "forgetting_of_a_result_for_another_penalty",
    Prover.repenalise,
    "self._forget_results()",
    "sabotage",
    leaving="self._moved()",
)
without("wait_for_the_leverage", Hessian.__init__, "math.nan", "enclosure/step")
