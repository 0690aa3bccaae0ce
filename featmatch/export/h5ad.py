"""AnnData as an .h5ad file, failing cleanly when the disk is full."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from anndata import AnnData
from anndata.io import write_elem

from featmatch.export.tables import BYTES_PER_WRITE
from featmatch.merging.pooled import MergedValues

_ANNOTATIONS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")
_FLAGS_PER_CHUNK = (1024, 64)


class _FileThatHidesErrors(io.FileIO):
    """A file that keeps its first error for later. HDF5 crashes the process once it sees one."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        unwritten = memoryview(content).cast("B")
        size = len(unwritten)
        try:
            while len(unwritten) and self.error is None:
                unwritten = unwritten[super().write(unwritten[:BYTES_PER_WRITE]) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


@contextmanager
def _new_h5ad(study: AnnData, path: Path, compression: str | None) -> Iterator[h5py.File]:
    """A file with all of the study but `X`.

    `AnnData.write_h5ad` would do, if it could be given an open file.
    """
    study.strings_to_categoricals()
    with _FileThatHidesErrors(path, "w+") as file:
        try:
            with h5py.File(file, "w") as root:
                root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
                for name in _ANNOTATIONS:
                    part = getattr(study, name)
                    content = part if name in ("obs", "var") else dict(part)
                    write_elem(root, name, content, dataset_kwargs={"compression": compression})
                _write_layers(study, root)
                yield root
        finally:
            if file.error:
                raise file.error


def write_h5ad(study: AnnData, path: Path, *, compression: str | None = None) -> None:
    with _new_h5ad(study, path, compression) as root:
        write_elem(root, "X", study.X, dataset_kwargs={"compression": compression})


def write_merged_h5ad(merged: AnnData, values: MergedValues, path: Path) -> None:
    """Write the merged study. If it has no `X`, these values are, without all being in memory."""
    if merged.X is not None:
        write_h5ad(merged, path)
        return
    with _new_h5ad(merged, path, None) as root:
        matrix = root.create_dataset("X", values.shape, np.float64)
        matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for rows, block in values.blocks():
            matrix[rows] = block


def _write_layers(study: AnnData, root: h5py.File) -> None:
    write_elem(root, "layers", {})
    for name, layer in study.layers.items():
        if name:  # Newer versions of anndata list `X` under the name None.
            write_elem(root["layers"], name, layer, dataset_kwargs=_storage(np.asarray(layer)))


def _storage(layer: np.ndarray) -> dict[str, Any]:
    """Compress flags, which repeat from sample to sample. Numbers would hardly shrink."""
    if layer.dtype != bool or layer.size == 0:
        return {}
    chunks = tuple(map(min, layer.shape, _FLAGS_PER_CHUNK))
    return {"compression": "gzip", "compression_opts": 1, "chunks": chunks}
