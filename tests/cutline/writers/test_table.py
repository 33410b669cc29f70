import hashlib
import os
import shutil
import unicodedata
from pathlib import Path

import pytest

from cutline.errors import InferenceFailed
from cutline.store import files
from cutline.writers.outputs import read_edited_names
from tests.cutline.writers import support
from tests.cutline.writers.support import (
    edit_file,
    read_captions,
    read_files,
    read_rows,
    write_images,
)

NAMES = ["=a.jpg", "b, é.jpg", "c;d.jpg", "e.jpg"]
LINE_FILES = ["out.csv", "out.jsonl", "out.txt"]
RELEASED = Path(__file__).with_name("released")  # written by the release before the results store


@pytest.fixture(params=[*LINE_FILES, "out.parquet", "parts.jsonl"])
def output(request, tmp_path):
    """The path of each kind of table, and the value of --output for it."""
    path = tmp_path / request.param
    if request.param not in LINE_FILES:
        pytest.importorskip("pyarrow")
    return path, path.as_uri() if request.param == "parts.jsonl" else path.name


def get_captions(path):
    return {Path(name).name: caption for name, caption in read_captions(path).items()}


def test_interrupted_run_resumes(run_caption, tmp_path, output):
    def interrupt(computed_count):
        if computed_count == 3:
            raise KeyboardInterrupt

    write_images(tmp_path, *NAMES)
    run_caption.before_each = interrupt
    with pytest.raises(KeyboardInterrupt):
        run_caption(".", "-o", output[1])
    assert run_caption(".", "-o", output[1]) == "1 captioned, 3 skipped, 0 failed."
    assert get_captions(output[0]) == {name: f"Photo of {name}." for name in NAMES}


def test_failure_is_retried_on_request_or_when_the_file_changes(run_caption, tmp_path, output):
    write_images(tmp_path, a_jpg="bad", b_jpg="b")
    run_caption(".", "-o", output[1])
    assert "1 failed in an earlier run" in run_caption(".", "-o", output[1])
    assert (run_caption.status, run_caption.computed_names) == (1, [])
    assert "a.jpg: Damaged." in run_caption.stderr
    run_caption(".", "-o", output[1], "--retry-failed")
    assert len(run_caption.computed_names) == 1
    write_images(tmp_path, a_jpg="the whole file")
    assert run_caption(".", "-o", output[1]) == "1 captioned, 1 skipped, 0 failed."
    assert get_captions(output[0]) == {"a.jpg": "Photo of the whole file.", "b.jpg": "Photo of b."}


def test_generated_row_follows_the_photo_and_the_options(run_caption, tmp_path, output):
    write_images(tmp_path, a_jpg="cat", b_jpg="dog")
    run_caption(".", "-o", output[1])
    write_images(tmp_path, a_jpg="cow")
    (tmp_path / "b.jpg").rename(tmp_path / "c.jpg")
    run_caption(".", "-o", output[1])
    assert len(run_caption.computed_names) == 1
    assert get_captions(output[0]) == {"a.jpg": "Photo of cow.", "c.jpg": "Photo of dog."}
    run_caption(".", "-o", output[1], "--gender-neutral")
    assert set(get_captions(output[0]).values()) == {
        f"Neutral photo of {x}." for x in ("cow", "dog")
    }


def test_transient_failure_does_not_replace_a_result(run_caption, tmp_path, output, monkeypatch):
    write_images(tmp_path, a_jpg="cat")
    run_caption(".", "-o", output[1])
    with monkeypatch.context() as patch:
        patch.setattr(support, "compute_outcome", lambda *_: InferenceFailed("Out of memory."))
        assert "1 failed" in run_caption(".", "-o", output[1], "--gender-neutral")
    assert get_captions(output[0]) == {"a.jpg": "Photo of cat."}
    run_caption(".", "-o", output[1], "--gender-neutral")
    assert get_captions(output[0]) == {"a.jpg": "Neutral photo of cat."}


def test_regions_are_written_once_and_not_mixed_with_captions(run_caption, tmp_path, output):
    path, location = output
    write_images(tmp_path, a_jpg="bad", b_jpg="empty", c_jpg="cat")
    run_caption(".", "--dense", "-o", location)
    write_images(tmp_path, a_jpg="dog")
    assert run_caption(".", "--dense", "-o", location) == "1 captioned, 2 skipped, 0 failed."
    assert run_caption(".", "--dense", "-o", location) == "0 captioned, 3 skipped, 0 failed."
    phrases = sorted(
        (Path(row["image"]).name, region["caption"].lstrip("'"))
        for row in read_rows(path)
        for region in row.get("regions", [row])
        if region["caption"]
    )
    assert phrases == [(n, p) for n in ("a.jpg", "c.jpg") for p in ("=cup; red", "a café cat")]
    assert "left as it is" in run_caption.get_refusal(".", "-o", location)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    run_caption(".", "-o", location)
    assert "left as it is" in run_caption.get_refusal(".", "--dense", "-o", location)


@pytest.mark.parametrize("content", [b"my notes", b"image,caption\n", b'{"a": 1}\n', b"\xff\xd8\n"])
def test_foreign_file_is_refused_and_unchanged(run_caption, tmp_path, output, content):
    write_images(tmp_path, "a.jpg")
    output[0].write_bytes(content)
    before = read_files(tmp_path)
    assert "left as it is" in run_caption.get_refusal(".", "-o", output[1])
    assert read_files(tmp_path) == before


def test_text_file_with_swapped_columns_is_refused(run_caption, tmp_path):
    write_images(tmp_path, "a.jpg")
    (tmp_path / "out.txt").write_text(content := "My cat.\ta.jpg\n")
    assert "path in its first column" in run_caption.get_refusal(".", "-o", "out.txt")
    assert (tmp_path / "out.txt").read_text() == content


def test_part_directory_with_other_files_is_refused(run_caption, tmp_path):
    pytest.importorskip("pyarrow")
    write_images(tmp_path, "a.jpg", "out.parquet/sales.parquet")
    assert "sales.parquet" in run_caption.get_refusal(".", "-o", "out.parquet")


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_another_task_adds_its_columns_to_an_existing_table(run_caption, tmp_path, name):
    write_images(tmp_path, "a.jpg")
    run_caption(".", "-o", name)
    write_images(tmp_path, "b.jpg")
    run_caption(".", "-o", name, "--embedding")
    assert [str(row["embedding"]) for row in read_rows(tmp_path / name)] == ["[0.5, -0.25]"] * 2
    run_caption(".", "-o", name, "--gender-neutral")
    assert not any(row.get("embedding") for row in read_rows(tmp_path / name))
    assert "edited" not in run_caption.stderr


@pytest.mark.parametrize("name", LINE_FILES)
def test_edit_follows_a_renamed_directory_and_survives_new_options(run_caption, tmp_path, name):
    write_images(tmp_path / "old", a_jpg="cat", b_jpg="dog")
    run_caption(".", "-o", name)
    edit_file(tmp_path / name, "Photo of cat.", "Tom.")
    (tmp_path / "old").rename(tmp_path / "new")
    run_caption(".", "-o", name, "--gender-neutral")
    expected = {"new/a.jpg": "Tom.", "new/b.jpg": "Neutral photo of dog."}
    assert read_captions(tmp_path / name) == expected
    assert read_edited_names(tmp_path / name) == {"new/a.jpg"}


def test_edit_is_reported_until_it_is_edited_again_if_its_photo_changed(run_caption, tmp_path):
    write_images(tmp_path, a_jpg="cat")
    run_caption(".", "-o", "out.csv")
    edit_file(tmp_path / "out.csv", "Photo of cat.", "Tom.")
    write_images(tmp_path, a_jpg="dog")
    for _ in range(2):
        run_caption(".", "-o", "out.csv")
        assert "a.jpg: The photo has changed" in run_caption.stderr
    edit_file(tmp_path / "out.csv", "Tom.", "Rex.")
    run_caption(".", "-o", "out.csv")
    assert "has changed" not in run_caption.stderr
    assert read_captions(tmp_path / "out.csv") == {"a.jpg": "Rex."}


def test_edits_follow_renumbered_photos_and_none_is_lost(run_caption, tmp_path):
    write_images(tmp_path, a_jpg="cat", b_jpg="dog", c_jpg="cow")
    run_caption(".", "-o", "out.csv")
    for label, name in (("cat", "Tom"), ("dog", "Rex"), ("cow", "Daisy")):
        edit_file(tmp_path / "out.csv", f"Photo of {label}.", name)
    (tmp_path / "b.jpg").replace(tmp_path / "a.jpg")
    (tmp_path / "c.jpg").replace(tmp_path / "b.jpg")
    run_caption(".", "-o", "out.csv")
    expected = {"a.jpg (previous photo)": "Tom", "a.jpg": "Rex", "b.jpg": "Daisy"}
    assert read_captions(tmp_path / "out.csv") == expected


def test_edit_back_to_an_earlier_generated_caption_is_kept(run_caption, tmp_path):
    write_images(tmp_path, a_jpg="cat")
    run_caption(".", "-o", "out.csv")
    run_caption(".", "-o", "out.csv", "--gender-neutral")
    edit_file(tmp_path / "out.csv", "Neutral photo", "Photo")
    run_caption(".", "-o", "out.csv", "--gender-neutral")
    assert read_captions(tmp_path / "out.csv") == {"a.jpg": "Photo of cat."}


def test_decomposed_name_matches_its_composed_row(run_caption, tmp_path):
    decomposed = unicodedata.normalize("NFD", "é.jpg")
    write_images(tmp_path, decomposed)
    run_caption(".", "-o", "out.csv")
    edit_file(tmp_path / "out.csv", decomposed, "é.jpg")
    assert run_caption(".", "-o", "out.csv") == "0 captioned, 1 skipped, 0 failed."
    assert run_caption(".", "-o", "out.csv", "--gender-neutral").startswith("1 captioned")
    write_images(tmp_path, "é.jpg")
    if len(list(tmp_path.glob("*.jpg"))) == 2:  # this file system distinguishes the two forms
        run_caption(".", "-o", "out.csv")
        assert len(read_captions(tmp_path / "out.csv")) == 2


def test_unchanged_photos_are_not_read_and_nothing_is_written(run_caption, tmp_path, monkeypatch):
    write_images(tmp_path, *(f"{index}.jpg" for index in range(200)))
    run_caption(".", "-o", "out.csv")
    before = read_files(tmp_path)
    monkeypatch.setattr(hashlib, "file_digest", None)
    monkeypatch.setattr(files, "compute_sha256", None)
    assert run_caption(".", "-o", "out.csv") == "0 captioned, 200 skipped, 0 failed."
    assert (run_caption.computed_names, read_files(tmp_path)) == ([], before)


def test_state_is_as_private_as_the_table_and_forgets_deleted_rows(run_caption, tmp_path):
    write_images(tmp_path, a_jpg="cat", secret_jpg="confidential")
    run_caption(".", "-o", "out.txt")
    (tmp_path / "secret.jpg").unlink()
    edit_file(tmp_path / "out.txt", "secret.jpg\tPhoto of confidential.\n", "")
    (tmp_path / "out.txt").chmod(0o600)
    run_caption(".", "-o", "out.txt")
    state = tmp_path / ".out.txt.cutline"
    assert not any(text in state.read_bytes() for text in (b"secret.jpg", b"confidential"))
    assert os.name == "nt" or state.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "txt", "parquet"])
@pytest.mark.parametrize("stem", ["captions", "regions"])
def test_released_table_resumes_with_its_rows_kept(run_caption, tmp_path, stem, suffix):
    name = f"{stem}.{suffix}"
    (shutil.copytree if suffix == "parquet" else shutil.copy)(RELEASED / name, tmp_path / name)
    old_rows = [row for row in read_rows(tmp_path / name) if row["image"] != "bad.jpg"]
    write_images(tmp_path, "bad.jpg", "café.png", "cat.png", "new.jpg")
    run_caption(".", "-o", name, *["--dense"] * (stem == "regions"))
    assert run_caption.computed_names == ["bad.jpg", "new.jpg"]
    rows = read_rows(tmp_path / name)
    for region in (region for row in rows for region in row.get("regions") or ()):
        assert region.pop("label", None) is None  # Parquet parts have one schema
    assert [row for row in rows if row["image"].endswith(".png")] == old_rows
    assert any(row["image"] == "new.jpg" for row in rows)
