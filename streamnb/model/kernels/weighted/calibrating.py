"""Checking a fit on rows that it has not stepped on, to undo what it has learned by heart.

The score has two halves, the terms and the inputs. Each gets the gain, and each class the bias,
that give those rows the least log loss, by Newton's method. Few rows move them little.
"""

import math

from streamnb.model.kernels.weighted.descent import add_inputs, add_terms, dot, fill_errors
from streamnb.model.kernels.weighted.design import Design
from streamnb.model.kernels.weighted.parts import BIAS, Weights
from streamnb.native.arrays import Array
from streamnb.native.jit import entry, inlined
from streamnb.native.simd import across, four, spread

_GAIN_RIDGE = 3.0
_BIAS_RIDGE = 30.0
_BALANCE_RIDGE = 3.0
_ROUNDS = 5
_LONGEST_STEP = 0.4
_LEAST_GAIN = 0.05


@inlined
def _fill_errors(design: Design, check: int) -> None:
    terms = design.term_halves[check]
    inputs = design.input_halves[check]
    for c in range(0, len(terms), 4):
        j = four(c)
        design.sums[j] = design.gains[0] * terms[j] + design.gains[1] * inputs[j] + design.biases[j]
    fill_errors(design, 1.0, design.labels[design.checks[check]])


@inlined
def _mean_product(proba: Array, a: Array, b: Array) -> float:
    total = spread(0.0)
    for c in range(0, len(proba), 4):
        total += proba[four(c)] * a[four(c)] * b[four(c)]
    return across(total)


@inlined
def _improve_gains(design: Design) -> None:
    gains = design.gains
    proba = design.proba
    slope_0 = _GAIN_RIDGE * (1 - gains[0])
    slope_1 = _GAIN_RIDGE * (1 - gains[1])
    curve_00 = curve_11 = _GAIN_RIDGE
    curve_01 = 0.0
    for check in range(len(design.checks)):
        _fill_errors(design, check)
        label = design.labels[design.checks[check]]
        w = design.check_weights[label]
        terms = design.term_halves[check]
        inputs = design.input_halves[check]
        mean_0 = dot(proba, terms)
        mean_1 = dot(proba, inputs)
        slope_0 += w * (terms[label] - mean_0)
        slope_1 += w * (inputs[label] - mean_1)
        curve_00 += w * (_mean_product(proba, terms, terms) - mean_0 * mean_0)
        curve_11 += w * (_mean_product(proba, inputs, inputs) - mean_1 * mean_1)
        curve_01 += w * (_mean_product(proba, terms, inputs) - mean_0 * mean_1)
    determinant = curve_00 * curve_11 - curve_01 * curve_01
    step_0 = (curve_11 * slope_0 - curve_01 * slope_1) / determinant
    step_1 = (curve_00 * slope_1 - curve_01 * slope_0) / determinant
    shortening = _LONGEST_STEP / max(abs(step_0), abs(step_1), _LONGEST_STEP)
    gains[0] = max(gains[0] + shortening * step_0, _LEAST_GAIN)
    gains[1] = max(gains[1] + shortening * step_1, 0.0)


@inlined
def _add_bias_slopes(design: Design, w: float) -> None:
    for c in range(0, len(design.errors), 4):
        j = four(c)
        design.bias_slopes[j] += w * design.errors[j]
        design.bias_curves[j] += w * design.proba[j] * (1 - design.proba[j])


@inlined
def _bias_step(design: Design, c: int) -> float:
    """Half of Newton's, as all classes move at once."""
    return float(min(max(design.bias_slopes[c] / design.bias_curves[c] / 2, -1.0), 1.0))


@inlined
def _improve_biases(design: Design) -> None:
    """A gain alone would change how often a rare class is expected."""
    slopes = design.bias_slopes
    curves = design.bias_curves
    for c in range(len(slopes)):
        slopes[c] = -_BIAS_RIDGE * design.biases[c]
        curves[c] = _BIAS_RIDGE
    for check in range(len(design.checks)):
        _fill_errors(design, check)
        _add_bias_slopes(design, design.check_weights[design.labels[design.checks[check]]])
    for c in range(len(slopes)):
        if design.check_weights[c]:
            design.biases[c] += _bias_step(design, c)


@inlined
def _multiply(table: Array, factor: float) -> None:
    for row in range(table.shape[0]):
        for c in range(table.shape[1]):
            table[row, c] *= factor


@entry
def calibrate(design: Design, draft: Weights, doubt: float) -> None:
    """Fill in `design.gains` and `design.biases`. The gains stop short by a share, `doubt`."""
    sharpness = math.exp(draft.log_sharpness[0])
    for check in range(len(design.checks)):
        add_terms(design, design.checks[check])
        for c in range(len(design.sums)):
            design.term_halves[check, c] = sharpness * design.sums[c]
        design.sums.fill(0.0)
        add_inputs(design, draft, design.checks[check])
        for c in range(len(design.sums)):
            design.input_halves[check, c] = sharpness * design.sums[c]
    design.gains.fill(1.0)
    for _ in range(_ROUNDS):
        _improve_gains(design)
        _improve_biases(design)
    for half in range(2):
        design.gains[half] += (1 - design.gains[half]) * doubt
    for _ in range(_ROUNDS // 2):
        _improve_biases(design)


@inlined
def _balance(design: Design, draft: Weights, sharpness: float, experience: float) -> None:
    """Make each class as likely, over all rows, as it is common. The checks are too few."""
    slopes = design.bias_slopes
    curves = design.bias_curves
    slopes.fill(0.0)
    curves.fill(_BALANCE_RIDGE / experience)
    for row in range(len(design.entries)):
        add_terms(design, row)
        add_inputs(design, draft, row)
        fill_errors(design, sharpness, design.labels[row])
        _add_bias_slopes(design, design.draws[row])
    for c in range(len(slopes)):
        draft.scores[BIAS, c] += _bias_step(design, c) / sharpness


@entry
def apply_calibration(design: Design, draft: Weights, experience: float) -> None:
    """Fold the gains and the biases into the draft."""
    draft.log_sharpness[0] += math.log(design.gains[0])
    _multiply(draft.scores, design.gains[1] / design.gains[0])
    _multiply(draft.outputs, design.gains[1] / design.gains[0])
    _multiply(draft.slopes, design.gains[1] / design.gains[0])
    sharpness = math.exp(draft.log_sharpness[0])
    for c in range(len(design.biases)):
        draft.scores[BIAS, c] += experience * design.biases[c] / sharpness
    _balance(design, draft, sharpness, experience)
