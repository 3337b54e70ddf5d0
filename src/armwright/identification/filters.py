"""Zero-phase filters on evenly sampled signals, whose first axis is time."""

import numpy as np

from armwright.values import Array

_ORDER = 4  # of a Butterworth filter that is run forwards and backwards
_SETTLING = 5.0  # periods of the cut-off, after which its impulse response is below 1e-5


def low_pass(x: Array, rate: float, cutoff: float, derivatives: int = 0) -> list[Array]:
    """The filtered signal and its first `derivatives`."""
    margin = int(np.ceil(_SETTLING * rate / cutoff))
    span = min(len(x), max(6, int(0.7 * rate / cutoff)))
    before, after = _continued(x, margin, span)[::-1], _continued(x[::-1], margin, span)
    size = _quick_length(len(x) + 3 * margin)
    share = np.sin(np.linspace(0, np.pi / 2, size - len(x) - 2 * margin))[:, None] ** 2
    bridge = after[-1] + share * (before[0] - after[-1])  # the FFT joins the end to the start
    spectrum = np.fft.rfft(np.concatenate([x, after, bridge, before]), axis=0)
    f = np.fft.rfftfreq(size, 1 / rate)[:, None]
    spectrum /= 1 + (f / cutoff) ** (2 * _ORDER)
    return [
        np.fft.irfft(spectrum * (2j * np.pi * f) ** k, size, axis=0)[: len(x)] for k in range(derivatives + 1)
    ]


def window_means(x: Array, stride: int) -> Array:
    """Means under Hann windows of 2·stride samples, one every `stride`. A remainder is left out."""
    count = len(x) // stride
    rising = np.sin(np.pi / 2 * (np.arange(stride) + 0.5) / stride) ** 2 / stride
    halves = np.stack([rising, rising[::-1]]) @ x[: count * stride].reshape(count, stride, -1)
    return (halves[:-1, 0] + halves[1:, 1]).reshape(count - 1, *x.shape[1:])


def _continued(x: Array, count: int, span: int) -> Array:
    """Samples before the first, nearest first: a point reflection that keeps the curvature, levelling off."""
    value, _, curvature, *_ = np.polynomial.polynomial.polyfit(np.arange(span), x[:span], min(3, span - 1))
    steps = np.arange(1.0, count + 1)[:, None]
    mirrored = np.pad(
        x[: count + 1], ((0, max(0, count + 1 - len(x))), (0, 0)), "reflect", reflect_type="odd"
    )
    change = value - mirrored[1:] + 2 * curvature * steps**2
    fade = np.cos(np.pi / 2 * np.clip(steps / count * 1.25 - 0.25, 0, 1)) ** 2
    return value + fade * change


def _quick_length(least: int) -> int:
    """A power of two times a small number, for which the FFT is quick."""
    unit = 1 << max(0, least.bit_length() - 4)
    return -(-least // unit) * unit
