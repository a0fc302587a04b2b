import pytest

from skyloupe import Agent
from skyloupe.core.errors import InputError
from skyloupe.core.settings import Settings
from skyloupe.tools.vocabulary import Vocabulary


def test_keywords_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    lines = 'timeout = 1\r\nmax_crops = 1\r\nmodel = "file"'
    (tmp_path / "skyloupe.toml").write_text(lines, encoding="utf-8-sig")
    monkeypatch.setenv("SKYLOUPE_TIMEOUT", "2")
    monkeypatch.setenv("SKYLOUPE_MAX_CROPS", "2")
    settings = Settings.load(home=tmp_path, timeout=3)
    assert (settings.timeout, settings.max_crops, settings.model) == (3, 2, "file")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mehtod": "direct"}, "'mehtod': there is no such setting"),
        ({"method": "magic"}, "'skyloupe', 'imagerag', 'aerorag' or 'direct'"),
        ({"base_url": "localhost:8000"}, "must be a URL"),
        ({"base_url": "http://localhost:abc"}, "must be a URL"),
        ({"text_model": "qwen"}, "needs text_base_url or base_url"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Agent(**settings)


def test_the_vocabulary_knows_synonyms_slips_and_long_names():
    vocabulary = Vocabulary.load()
    assert vocabulary.entry("oil tank") == "storage tank"
    assert vocabulary.entry("tenis court") == "tennis court"
    assert vocabulary.entry("cart") is None
    assert vocabulary.mentioned("boats by a football field") == {"boat", "football field"}
    assert "ship" in vocabulary.with_overlaps({"ferry"})


def test_a_broken_vocabulary_is_named(tmp_path):
    path = tmp_path / "things.toml"
    path.write_text("".join(f"t{n} = {{ overlaps = ['ghost'] }}\n" for n in range(12)))
    with pytest.raises(InputError, match=r"things\.toml.*ghost"):
        Vocabulary.load(path)
