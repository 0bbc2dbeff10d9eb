"""Sources whose samples are an image file and a label, which a loader may decode by itself."""

from typing import Any

import numpy as np

from .._errors import DataError
from .._sources import Source
from .images import Decoder


class Encoded(Source):
    """Its samples are `(_decoder.decode(file), label)`, unless `_decoder` is None."""

    _decoder: Decoder | None

    def _encoded(self, index: int) -> tuple[bytes, Any]:
        """A sample's file and label. It may raise `Malformed` or `OSError`."""
        raise NotImplementedError

    def _file_sizes(self, indices: np.ndarray) -> np.ndarray:
        """About how many bytes those files have, without reading them."""
        raise NotImplementedError

    def _error(self, index: int, problem: Exception) -> DataError:
        """The error that names a sample."""
        raise NotImplementedError
