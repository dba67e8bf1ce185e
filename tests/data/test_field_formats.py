"""Each field's own files, written by their own libraries, read as the same table in CSV does."""

import gzip
import subprocess
import sys
import tracemalloc

import anndata
import biom
import h5py
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

import ipod_cli
from benchmarks import datasets
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.errors import InputError, MissingExtraError
from ipod_cli.options.data import InputOptions

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
COUNTS = pd.DataFrame(
    RNG.poisson(RNG.lognormal(np.linspace(-4, 2, 30), 1, (120, 30))).astype(float),
    [f"cell{i}" for i in range(120)],
    [f"g{j}" for j in range(30)],
)
CELLS = pd.DataFrame(
    {"batch": pd.Categorical(np.resize(["0", "1", "7"], 120)), "age": RNG.normal(50, 9, 120)}, COUNTS.index
)


def annotated(kind=sparse.csr_array):
    return anndata.AnnData(kind(COUNTS.to_numpy()), CELLS.copy(), pd.DataFrame({"arm": "p"}, COUNTS.columns))


def cell_ranger_folder(path):
    path.mkdir()
    with gzip.open(path / "matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(COUNTS.assign(tag=1.0).T.to_numpy()))
    types = ["Gene Expression"] * 30 + ["Antibody Capture"]
    features = pd.DataFrame({"id": range(31), "name": [*COUNTS, "tag"], "type": types})
    features.to_csv(path / "features.tsv.gz", sep="\t", header=False, index=False)
    COUNTS.index.to_series().to_csv(path / "barcodes.tsv.gz", header=False, index=False)


def cell_ranger_hdf5(path):
    matrix = sparse.csc_array(COUNTS.T.to_numpy(int))
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    names = {"barcodes": COUNTS.index, "features/id": COUNTS.columns, "features/name": COUNTS.columns}
    with h5py.File(path, "w") as file:
        for name, cells in (names | {"features/feature_type": ["Gene Expression"] * 30}).items():
            parts[name] = np.array(list(cells), "S")
        for name, cells in parts.items():
            file[f"matrix/{name}"] = cells


def taxa():
    lineages = [{"taxonomy": ["k__Bacteria", name]} for name in COUNTS]
    return biom.Table(COUNTS.T.to_numpy(), [*COUNTS], [*COUNTS.index], lineages, type="OTU table")


def biom_hdf5(path):
    with h5py.File(path, "w") as file:
        taxa().to_hdf5(file, "a test")


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["x"] = COUNTS.T.to_numpy()
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def matrix_market(path):
    with path.open("wb") as file:
        io.mmwrite(file, sparse.coo_array(COUNTS.to_numpy()))


PLAIN = COUNTS.reset_index(drop=True)
WRITERS = {
    "h5ad by rows": lambda path: annotated().write_h5ad(path),
    "h5ad by columns": lambda path: annotated(sparse.csc_array).write_h5ad(path, compression="gzip"),
    "h5ad dense": lambda path: annotated(np.array).write_h5ad(path),
    "Cell Ranger's folder": cell_ranger_folder,
    "Cell Ranger's HDF5": cell_ranger_hdf5,
    "BIOM 1": lambda path: path.write_text(taxa().to_json("a test")),
    "BIOM 2": biom_hdf5,
    "SPSS": lambda path: pyreadstat.write_sav(PLAIN, path),
    "SPSS compressed": lambda path: pyreadstat.write_sav(PLAIN, path, compress=True),
    "Stata 114": lambda path: PLAIN.to_stata(path, write_index=False),
    "Stata 118": lambda path: PLAIN.to_stata(path, write_index=False, version=118),
    "rds": lambda path: rdata.write_rds(path, PLAIN),
    "rds as text": lambda path: rdata.write_rds(path, PLAIN, file_format="ascii", compression=None),
    "RData": lambda path: rdata.write_rda(path, {"note": "text", "counts": PLAIN}, compression="xz"),
}
UNNAMED = {
    "Matrix Market": matrix_market,
    "MATLAB": lambda path: io.savemat(path, {"small": np.eye(3), "s": {"x": COUNTS.to_numpy()}}, False),
    "MATLAB sparse": lambda path: io.savemat(path, {"x": sparse.csc_array(COUNTS.to_numpy())}, False),
    "MATLAB 7.3": matlab_73,
}


@pytest.fixture
def saved(tmp_path):
    def saved(writer):
        writer(path := tmp_path / "input.h5ad")
        return path

    return saved


@pytest.mark.parametrize("options", [{}, {"top": 8, "transform": "log1p"}, {"min_prevalence": 0.3}])
@pytest.mark.parametrize("format", WRITERS | UNNAMED)
def test_a_format_gives_what_csv_gives(format, options, saved, prepared):
    found, expected = (
        prepared(saved((WRITERS | UNNAMED)[format]), **options),
        prepared(COUNTS.to_csv(), **options),
    )
    np.testing.assert_array_equal(found.values, expected.values)
    assert format in UNNAMED or found.names == expected.names
    assert "text_columns" not in {note.kind for note in found.notes}


@pytest.mark.parametrize("format", [name for name in WRITERS | UNNAMED if "folder" not in name])
def test_a_file_that_is_cut_off_is_refused(format, saved, read):
    path = saved((WRITERS | UNNAMED)[format])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="cut off"):
        read(path)


@given(
    st.sampled_from([None, 3, 12]),
    st.sampled_from([None, 15, 0.5]),
    st.sampled_from([(), "g2*,g1*"]),
    st.sampled_from([(), "g29"]),
    st.sampled_from(["none", "log1p", "log-entropy", "clr"]),
)
def test_narrowing_a_sparse_matrix_changes_nothing(top, min_prevalence, columns, exclude, transform):
    options = InputOptions(
        top=top, min_prevalence=min_prevalence, columns=columns, exclude=exclude, transform=transform
    )
    found, expected = (prepare(read_table(each, options), options) for each in (annotated(), COUNTS))
    assert found.names == expected.names
    np.testing.assert_allclose(found.values, expected.values, atol=1e-12)


def test_a_sparse_matrix_is_narrowed_before_it_is_dense_or_else_refused(read):
    matrix = sparse.random_array((20_000, 100_000), density=0.001, format="csr", rng=0)
    tracemalloc.start()
    shape, (_, peak) = read(matrix, top=50).values.shape, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert shape == (20_000, 50) and peak < 100e6
    with pytest.raises(InputError, match="--top"):
        read(sparse.coo_array((2_000_000, 1_000_000)))


def test_a_bare_matrix_may_be_transposed(read):
    np.testing.assert_array_equal(read(sparse.csr_array(COUNTS.T.to_numpy()), transpose=True).values, COUNTS)


def test_raw_counts_are_preferred_and_table_picks_another(saved, read, notes):
    data = annotated()
    data.layers["counts"], data.X = data.X, data.X.log1p()
    for source in data, saved(data.write_h5ad):
        np.testing.assert_array_equal((found := read(source)).values, COUNTS)
        assert "raw_counts" in notes(found) and found.annotations == {"arm": ["p"] * 30}
        np.testing.assert_allclose(read(source, table="X").values, np.log1p(COUNTS))
        with pytest.raises(InputError, match="X, counts"):
            read(source, table="spliced")


def test_obs_gives_covariates_and_groups_to_a_fit_and_to_its_scores(saved):
    path, options = saved(annotated().write_h5ad), {"top": 6, "transform": "log1p", "continuous": "*"}
    found = ipod_cli.ipod(path, covariates="batch,age", **options)
    expected = ipod_cli.ipod(COUNTS.join(CELLS), covariates="batch,age", **options)
    np.testing.assert_allclose(found.to_dense(), expected.to_dense())
    np.testing.assert_allclose(found.score(path)["p_value"], expected.score(COUNTS.join(CELLS))["p_value"])
    assert list(ipod_cli.diff(path, group_by="batch", **options).groups) == ["0", "1", "7"]


def test_spss_says_which_codes_are_gaps_answers_and_categories(saved, read):
    data = pd.DataFrame({"mood": [1.0, 2, 3, 9] * 5, "pain": np.arange(20.0), "region": [1.0, 2, 3, 3] * 5})
    labels = {
        "mood": {1: "Never", 2: "Sometimes", 3: "Often", 9: "Refused"},
        "region": {1: "N", 2: "S", 3: "W"},
    }
    facts = {"missing_ranges": {"mood": [9]}, "variable_value_labels": labels}
    measures = {"mood": "nominal", "pain": "ordinal", "region": "nominal"}
    found = read(saved(lambda path: pyreadstat.write_sav(data, path, variable_measure=measures, **facts)))
    np.testing.assert_array_equal(found.values[:4], [[1, 0], [2, 1], [3, 2], [np.nan, 3]])
    assert found.description.ordinal == {"mood", "pain"} and found.text["region"][0].as_py() == "N"


def test_ordered_categories_are_answers_in_their_own_order(saved, read):
    data = pd.DataFrame(
        {"x": [0.5, 2, 1], "grade": pd.Categorical(["hi", "lo", None], ["lo", "mid", "hi"], True)}
    )
    for source in data, saved(data.to_parquet):
        np.testing.assert_array_equal(read(source).select(["grade"]).values[:, 0], [3, 1, np.nan])


@pytest.mark.parametrize(
    ("format", "module", "message"),
    [
        ("h5ad dense", "anndata.io", "AnnData.*omics"),
        ("BIOM 1", "biom", "BIOM.*omics"),
        ("rds", "rdata", "R's.*stats"),
    ],
)
def test_without_its_extra_a_format_names_the_command(format, module, message, saved, read, monkeypatch):
    path = saved(WRITERS[format])
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=message):
        read(path)


def test_a_csv_run_imports_none_of_their_libraries(write):
    libraries = {"anndata", "h5py", "biom", "pyreadstat", "rdata", "scipy.io"}
    code = (
        f"import ipod_cli, sys; ipod_cli.estimate_k(sys.argv[1]); assert not {libraries} & {{*sys.modules}}"
    )
    subprocess.run(
        [sys.executable, "-c", code, write((COUNTS + RNG.random(COUNTS.shape)).to_csv())], check=True
    )


@pytest.mark.skipif(not datasets.FOLDER.is_dir(), reason="set IPOD_DATA to the public data's folder")
def test_the_real_files_open(read):
    def same(*names):
        first, second = (read(datasets.FOLDER / "raw" / name) for name in names)
        assert first.names == second.names and first.row_labels.equals(second.row_labels)
        np.testing.assert_array_equal(first.values, second.values)
        return first.values.shape

    assert same("10x_v3", "10x_v3.h5") == (1107, 507)
    assert same("hmp_tiny_hdf5.biom", "hmp_tiny_json.biom") == (19, 19)
    assert read(datasets.FOLDER / "raw" / "pbmc68k_reduced.h5ad").values.shape == (700, 765)
