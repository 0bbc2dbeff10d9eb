"""SciPy and scikit-learn on device arrays. SciPy reads its switch on import, hence the process."""

import os
import subprocess
import sys

import pytest

SETUP = """
import numpy as np
import kelparray as ka

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 3)).astype(np.float32)
y = X @ np.float32([1, -2, 0.5]) + 0.1 * rng.standard_normal(40, np.float32)

def agree(call):
    want = call(X, y)
    with ka.default_device("gpu"):
        got = call(ka.asarray(X), ka.asarray(y))
    assert got.is_gpu
    np.testing.assert_allclose(got.numpy(), want, rtol=1e-3, atol=1e-4)
"""
PROGRAMS = {
    "scipy": """
from scipy import fft, special, stats

def without_transfers(X, y):
    with ka.no_transfers():
        return special.softmax(y) + stats.zscore(y)

agree(without_transfers)
agree(lambda X, y: stats.ttest_1samp(y, 0.1).pvalue)
agree(lambda X, y: fft.rfft(y))
""",
    "sklearn": """
import sklearn
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

sklearn.set_config(array_api_dispatch=True)
agree(lambda X, y: Ridge(solver="svd").fit(X, y).predict(X))
agree(lambda X, y: PCA(2, svd_solver="full").fit(X).explained_variance_)
""",
}


@pytest.mark.parametrize("library", PROGRAMS)
def test_results_agree_and_stay_on_the_device(gpu, library):
    pytest.importorskip(library)
    result = subprocess.run(
        [sys.executable, "-c", SETUP + PROGRAMS[library]],
        env={**os.environ, "SCIPY_ARRAY_API": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
