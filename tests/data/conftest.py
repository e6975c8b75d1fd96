import pytest

from bench.data.catalog import DatasetSpec
from bench.data.load import load_dataset


@pytest.fixture
def load():
    def load_source(source, *, for_training=False, **settings):
        spec = DatasetSpec("mine", str(source), **settings)
        return load_dataset(spec, data_dir=None, for_training=for_training)

    return load_source


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
