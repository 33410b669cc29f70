import sys

from cutline import Captioner, Settings
from cutline.cli.main import main


def test_nothing_is_downloaded_after_fetch_all(photos, monkeypatch, capsys):
    assert main(["fetch", "--all", "--device", "cpu"]) == 0
    assert capsys.readouterr().out.count("regions: ready") == 2
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)  # importing it now fails
    for model in ("default", "best"):
        with Captioner(model, settings=Settings(device="cpu")) as captioner:
            assert captioner.submit_texts(["a cat"]).result()[0].embedding
            assert captioner.regions(photos["cat"]).regions
