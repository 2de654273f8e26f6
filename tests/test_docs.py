"""The README, the manual and the example scripts run, and print what they show."""

import re
import runpy

import pytest
from pages import BLOCK, PAGES, ROOT, outputs


def words(text):
    """Digits differ between machines and between releases of PyMC."""
    return set(re.findall(r"[A-Za-z_]{2,}", text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_prints_what_it_shows(page, tmp_path):
    blocks = BLOCK.finditer(page.read_text(encoding="utf-8"))
    for printed, block in zip(outputs(page, tmp_path), blocks, strict=True):
        assert words(printed) == words(block[2] or "")
    for picture in tmp_path.glob("*.png"):
        assert (ROOT / "docs/images" / picture.name).exists()


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("hadamard", {"repeats": (1, 3), "rounds": 256}),
        ("semi_adversarial", {"experts": 20, "rounds": 200}),
        ("quantile_regret", {"experts": 32, "rounds": 200, "games": 2}),
    ],
)
def test_an_example_draws_its_picture(name, sizes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples" / f"{name}.py")["main"](**sizes)
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000
