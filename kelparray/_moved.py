"""The names that private modules had in a release. Users' pickles name them."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "_array._contraction": "_ops.products.contraction",
    "_array._gather": "_ops.indexing.gather",
    "_array._index_key": "_ops.indexing.key",
    "_array._interop": "_array._protocols",
    "_array._npy_files": "_io.npy_files",
    "_array._numpy_functions": "_interop.numpy_functions",
    "_array._numpy_protocol": "_interop.numpy_protocol",
    "_array._primitives": "_ops.elementwise.primitives",
    "_array._safetensors_files": "_io.safetensors_files",
    "_array._streaming": "_io.streaming",
    "_array._subscripts": "_ops.products.subscripts",
    "_array._through_host": "_interop.through_host",
    "_array._ufuncs": "_interop.ufuncs",
    "_array.constants": "_ops.constants",
    "_array.creation": "_ops.creation",
    "_array.cumulative": "_ops.cumulative",
    "_array.data_types": "_ops.data_types",
    "_array.elementwise": "_ops.elementwise.standard",
    "_array.exchange": "_interop.exchange",
    "_array.files": "_io.files",
    "_array.indexing": "_ops.indexing.access",
    "_array.inspection": "_ops.inspection",
    "_array.joining": "_ops.joining",
    "_array.linear_algebra": "_ops.products.matrix",
    "_array.manipulation": "_ops.manipulation",
    "_array.nan_functions": "_ops.nan_functions",
    "_array.numpy_elementwise": "_ops.elementwise.numpy",
    "_array.products": "_ops.products.general",
    "_array.repeating": "_ops.repeating",
    "_array.searching": "_ops.searching",
    "_array.sets": "_ops.sets",
    "_array.sorting": "_ops.sorting",
    "_array.statistical": "_ops.statistical",
    "_array.user_kernels": "_interop.user_kernels",
    "_array.utility": "_ops.utility",
    "_autograd": "_array._engine",
    "_capture.batch": "_program.batch",
    "_capture.fuse": "_program.fuse",
    "_capture.geometry": "_program.geometry",
    "_capture.graph": "_program.graph",
    "_capture.memory": "_program.memory",
    "_capture.program": "_program.program",
    "_capture.prune": "_program.prune",
    "_capture.tree": "_core.tree",
    "banks._opencl.accumulator": "banks._opencl.codegen.accumulator",
    "banks._opencl.argmax": "banks._opencl.planners.argmax",
    "banks._opencl.batch": "banks._opencl.planners.batch",
    "banks._opencl.clblast": "banks._opencl.products.clblast",
    "banks._opencl.contraction": "banks._opencl.products.contraction",
    "banks._opencl.contraction_cpu": "banks._opencl.products.contraction_cpu",
    "banks._opencl.contraction_gpu": "banks._opencl.products.contraction_gpu",
    "banks._opencl.convolution": "banks._opencl.products.convolution",
    "banks._opencl.ctext": "banks._opencl.codegen.ctext",
    "banks._opencl.elements": "banks._opencl.codegen.elements",
    "banks._opencl.gather": "banks._opencl.planners.gather",
    "banks._opencl.launch": "banks._opencl.driver.launch",
    "banks._opencl.map": "banks._opencl.planners.map",
    "banks._opencl.matmul": "banks._opencl.products.matmul",
    "banks._opencl.programs": "banks._opencl.driver.programs",
    "banks._opencl.queues": "banks._opencl.driver.queues",
    "banks._opencl.reduce": "banks._opencl.planners.reduce",
    "banks._opencl.replay": "banks._opencl.driver.replay",
    "banks._opencl.rowwise": "banks._opencl.planners.rowwise",
    "banks._opencl.scan": "banks._opencl.planners.scan",
    "banks._opencl.scatter": "banks._opencl.planners.scatter",
    "banks._opencl.sort": "banks._opencl.planners.sort",
    "banks._opencl.source": "banks._opencl.planners.source",
    "banks._opencl.space": "banks._opencl.codegen.space",
    "banks._opencl.tuning_file": "banks._opencl.tuning.file",
    "banks._opencl.waiting": "banks._opencl.driver.waiting",
    "banks._opencl.winograd": "banks._opencl.products.winograd_cpu",
    "data._adapt": "data._sources.adapt",
    "data._arrays": "data._sources.arrays",
    "data._cache": "data._sources.cache",
    "data._cifar": "data._formats.cifar",
    "data._framing": "data._formats.framing",
    "data._idx": "data._formats.idx",
    "data._image_folder": "data._formats.image_folder",
    "data._images": "data._formats.images",
    "data._insightface": "data._formats.insightface",
    "data._load": "data._loading.load",
    "data._loader": "data._loading.loader",
    "data._npy": "data._sources.npy",
    "data._order": "data._loading.order",
    "data._reader": "data._loading.reader",
    "data._recordio": "data._formats.recordio",
    "data._recordio_writer": "data._formats.recordio_writer",
    "data._resident": "data._loading.resident",
    "data._source": "data._sources.source",
    "data._sparse_npz": "data._formats.sparse_npz",
    "data._sparse_packing": "data._formats.sparse_packing",
    "data._stored": "data._sources.stored",
    "data._streaming": "data._loading.streaming",
    "data._text": "data._formats.text",
    "linalg._factorisations": "linalg",
}

# Functions that have left a module that is still there.
LEFT = {"_ops.sets": ("isin",), "_ops.sorting": ("median", "percentile", "quantile")}


class _OldNames:
    """An import finder and loader that gives a module under its old name."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != __package__ or rest not in MOVED:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = MOVED[module.__name__.partition(".")[2]]
        sys.modules[module.__name__] = importlib.import_module(f"{__package__}.{new}")


def install() -> None:
    """Make the old names importable."""
    sys.meta_path.append(_OldNames())
    for module, names in LEFT.items():
        for name in names:
            setattr(
                sys.modules[f"{__package__}.{module}"],
                name,
                getattr(sys.modules["kelparray"], name),
            )
