import pytest


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a small report's time."""
    monkeypatch.setattr("bench.reporting.write.draw_figures", lambda board: [])
