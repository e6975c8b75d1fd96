import numpy as np
import pytest
import scipy.linalg
import torch

import bench
from bench.analysis.spectrum import overlap


def test_overlap_is_the_mean_squared_cosine_of_the_principal_angles():
    first, second = (scipy.linalg.orth(np.random.default_rng(seed).normal(size=(10, 3))) for seed in (0, 1))
    expected = np.mean(np.cos(scipy.linalg.subspace_angles(first, second)) ** 2)
    assert overlap(torch.tensor(first.T), torch.tensor(second.T)) == pytest.approx(expected)


def test_spectrum_of_a_run(run_tiny, tmp_path):
    run_tiny(attacks=["textbugger"], examples=60)
    tables = bench.spectrum(tmp_path / "run", fresh=4)
    records = bench.export(tmp_path / "run").sort_values("label", kind="stable")
    fitted = records[::2].query("outcome == 'success'")
    features = (
        bench.load_defense(tmp_path / "run", "finetune")
        .model.features([(text,) for text in fitted["original"]])
        .numpy()
    )
    expected = np.linalg.svd(features - features.mean(0), compute_uv=False)
    np.testing.assert_allclose(tables["singular_values"]["clean"][:3], expected[:3], rtol=1e-2)
    unprojected = tables["projection"].iloc[0]
    assert unprojected["stored attacks"] == pytest.approx(
        100 * (records[1::2]["outcome"] == "failed").mean(), abs=1e-3
    )
    assert (
        tables["magnitudes"]["perturbation after"] <= tables["magnitudes"]["perturbation before"] + 1e-5
    ).all()
    assert len(list((tmp_path / "run" / "spectrum").iterdir())) == 8
