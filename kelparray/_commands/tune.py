"""`python -m kelparray tune`: time candidate settings, and store those that clearly win."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from tqdm import tqdm

from .._core import DeviceError, OutOfMemoryError
from ..banks._opencl import (
    OpenCLBank,
    Tuning,
    Winner,
    clblast,
    default_tuning,
    load_tuning,
    path_for,
    save_tuning,
)
from .timing import seconds_per_call
from .trials import Case, Settings, Trial, matmul_trial, standard_trials

_CLEAR_GAIN = 1.05
_NOISE = 1.03
_ROUNDS = 5
_FINALISTS = 2


class Contender:
    """Settings for one trial, and the plans that were made with them."""

    def __init__(self, bank: OpenCLBank, base: Tuning, trial: Trial, settings: Settings) -> None:
        self.settings, self._bank = settings, bank
        self._plans: dict[Any, Any] = {}
        if trial.product:
            self._tuning = base._replace(winners=(Winner(*trial.product, settings),))
        else:
            self._tuning = base._replace(**settings)

    def _take_over(self) -> None:
        self._bank.tuning, self._bank.plans = self._tuning, self._plans

    def fault(self, cases: Sequence[Case]) -> str | None:
        """Why these settings cannot be used, if they cannot."""
        self._take_over()
        try:
            return None if all(case.is_right() for case in cases) else "wrong values"
        except DeviceError as error:
            return str(error).splitlines()[0]

    def time(self, case: Case) -> float:
        """Seconds for one run."""
        self._take_over()
        return seconds_per_call(case.run, self._bank.drain, 0.01)


def _gain(default: Contender, other: Contender, cases: Sequence[Case]) -> float:
    """How many times faster `other` is; 0 unless it wins every round and loses no case.

    These are fresh timings, taken in turns, so that luck in the screening cannot decide.
    """
    rounds = []
    for _ in range(_ROUNDS):
        rounds.append([default.time(case) / other.time(case) for case in cases])
        if statistics.geometric_mean(rounds[-1]) < 1:
            return 0
    by_case = [statistics.median(ratios) for ratios in zip(*rounds, strict=True)]
    return statistics.geometric_mean(by_case) if min(by_case) * _NOISE >= 1 else 0


def contest(
    bank: OpenCLBank, base: Tuning, trial: Trial, deadline: float, say: Callable[[str], None]
) -> tuple[Settings, float, int]:
    """The settings to use, their gain, and how many candidates there was time for."""
    cases, default = trial.cases(), Contender(bank, base, trial, {})

    def sound(contender: Contender, cases: Sequence[Case]) -> bool:
        fault = contender.fault(cases)
        if fault:
            say(f"{trial.label}: {_describe(contender.settings)} is rejected: {fault}")
        return not fault

    if fault := default.fault(cases):
        raise DeviceError(f"The default kernel fails {trial.label} ({fault}). Please report this.")
    usual = [default.time(case) for case in cases]
    reserve = 2 * _ROUNDS * sum(usual)  # What a final takes.
    screened, tried = [], 0
    for settings in trial.candidates:
        if time.monotonic() + reserve > deadline:
            break
        tried += 1
        contender = Contender(bank, base, trial, settings)
        if sound(contender, cases[:1]) and (seconds := contender.time(cases[0])) < usual[0]:
            screened.append((seconds, contender))
    best: tuple[Settings, float] = {}, 1.0
    for place, (_, contender) in enumerate(sorted(screened, key=lambda x: x[0])[:_FINALISTS]):
        if place and time.monotonic() + reserve > deadline:
            break
        gain = _gain(default, contender, cases) if sound(contender, cases[1:]) else 0
        if gain > max(best[1], _CLEAR_GAIN):
            best = contender.settings, gain
    return *best, tried


def _describe(settings: Settings) -> str:
    if settings.get("clblast"):
        return "CLBlast"
    return ", ".join(f"{name}={value}" for name, value in settings.items()) or "the default"


def tune(bank: OpenCLBank, trials: Sequence[Trial], seconds: float) -> None:
    """Run the trials, saving after each. Earlier results stand for those that are not reached."""
    device, deadline = bank.cl_device, time.monotonic() + seconds
    defaults, stored = default_tuning(device, bank.family), bank.tuning
    winners = {winner[:2]: winner for winner in stored.winners}
    chosen = {k: v for k, v in stored._asdict().items() if v != getattr(defaults, k)}
    chosen.pop("winners", None)
    bar = tqdm(trials, unit="trial", leave=False, disable=None)
    for done, trial in enumerate(bar):
        bar.set_description(trial.label)
        left = deadline - time.monotonic()
        if left <= 0:
            bar.write(f"Time ran out before {len(trials) - done} trials; --seconds gives more.")
            break
        # Early trials build the kernels that later ones reuse, so they get more than their share.
        limit = time.monotonic() + left / math.sqrt(len(trials) - done)
        own = {name for candidate in trial.candidates for name in candidate}
        others = {name: value for name, value in chosen.items() if name not in own}
        try:
            settings, gain, tried = contest(
                bank, defaults._replace(**others), trial, limit, bar.write
            )
        except OutOfMemoryError:
            bar.write(f"{trial.label}: too large for the device's free memory")
            continue
        result = f"{_describe(settings)}, {gain:.2f} times as fast" if settings else "no change"
        bar.write(f"{trial.label}: {result} ({tried} of {len(trial.candidates)} candidates tried)")
        if not settings and tried < len(trial.candidates):
            continue
        if trial.product:
            kind, counts = trial.product
            winners[kind, counts] = Winner(kind, counts, settings)
        else:
            chosen = others | settings
        save_tuning(device, bank.family, chosen, list(winners.values()))


def run(bank: OpenCLBank, seconds: float, matmul: list[list[int]] | None, reset: bool) -> int:
    """Tune one device, or forget its results."""
    path = path_for(bank.cl_device, bank.family)
    if reset:
        path.unlink(missing_ok=True)
        print(f"{bank.name} now uses its default settings.")
        return 0
    path.parent.mkdir(parents=True, exist_ok=True)  # Better to fail before the work than after.
    print(f"Tuning {bank.name} for about {seconds:g} s at most: {bank.description}")
    if clblast.library() is None:
        print('CLBlast is not a candidate. To add it, run in a checkout: pip install ".[clblast]"')
    for m, k, n in matmul or ():
        if 4 * max(m * k, k * n, m * n) > min(bank.max_buffer_bytes, 2**30):
            raise DeviceError(f"{m}x{k} @ {k}x{n} is too large: each matrix must fit in 1 GiB.")
    trials = [matmul_trial(bank, *sizes) for sizes in matmul] if matmul else standard_trials(bank)
    try:
        tune(bank, trials, seconds)
    except KeyboardInterrupt:
        print("Stopped. The finished trials are kept.")
        return 130
    finally:
        bank.tuning, bank.plans = load_tuning(bank.cl_device, bank.family), {}
    print(f"The results are in {path}." if path.exists() else "No trial finished in time.")
    return 0
