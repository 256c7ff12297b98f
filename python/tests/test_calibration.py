import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file

import chardiff
from chardiff import Calibration, Sketch


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("with_sketch", [True, False])
def test_calibration_improves_the_distribution_on_fresh_noise(plane, plane_sketch, dtype, with_sketch):
    model, stages = plane.model(dtype=dtype), set()
    run = {"steps": 5, "solver": "ddim", "grid": "quadratic"}
    calibration = chardiff.calibrate(
        model,
        plane_sketch if with_sketch else chardiff.sketch_model(model, count=4096),
        **run,
        count=4096,
        progress=lambda stage, _: stages.add(stage),
    )
    plain, calibrated = (
        chardiff.sample(model, 8192, **run, calibration=maps) for maps in (None, calibration)
    )
    data = plane.draw(8192, seed=2)
    assert calibrated.dtype == dtype
    assert chardiff.sliced_wasserstein(calibrated, data) < 0.35 * chardiff.sliced_wasserstein(plain, data)
    assert plane.log_density(calibrated).mean() > plane.log_density(data).mean() - 0.5
    assert calibration.validation.after.chf_distance < calibration.validation.before.chf_distance
    assert {"long runs", "maps", "checking"} <= stages
    assert [each.name for each in calibration.validation.candidates if each.outcome.startswith("kept")] == [
        "ddim, maps"
    ]
    assert "ddim, as named" in str(calibration.validation)


def test_a_calibration_serves_either_precision_and_any_batch(plane, plane_calibration):
    many = chardiff.sample(plane.model(), 100, calibration=plane_calibration)
    one = chardiff.sample(plane.model(dtype=np.float64), 1, first=7, calibration=plane_calibration)
    np.testing.assert_allclose(one[0], many[7], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 6}, "for 5 steps, not 6"),
        ({"solver": "unipc-2"}, "another solver"),
        ({"grid": "karras"}, "another grid"),
        ({"guide": chardiff.Gradient()}, "cannot be combined"),
        ({"data": np.zeros((4, 2))}, "cannot start from data"),
        ({"model": chardiff.Model(lambda x, level: x, 2, id="mine")}, "another model"),
    ],
)
def test_a_mismatch_is_refused(plane, plane_calibration, options, message):
    with pytest.raises(chardiff.Error, match=message):
        chardiff.sample(**{"model": plane.model(), "count": 4, "calibration": plane_calibration, **options})


@pytest.mark.parametrize(
    "convert",
    [lambda x: (127.5 * (x + 1)).astype(np.int64), lambda x: (x + 1) / 2, lambda x: (x > 0).astype(np.uint8)],
)
def test_pixels_on_another_scale_are_refused(convert):
    model = chardiff.Model(
        lambda x, level: np.tanh(level.alpha * x / level.sigma**2), (1, 4, 4), predicts="x0"
    )
    data = np.random.default_rng(0).choice([-1.0, 1.0], (500, 1, 4, 4))
    with pytest.raises(chardiff.Error, match=r"the data's values run from .* and the model's from -1 to 1"):
        chardiff.calibrate(model, chardiff.sketch(convert(data)), steps=3, count=256)


def test_a_model_keeps_its_long_runs_after_an_interrupt_and_is_known_by_its_answers():
    def normal(variance):
        def predict(x, level):
            return x * level.alpha * variance / (level.alpha**2 * variance + level.sigma**2)

        return chardiff.Model(predict, (2, 3), predicts="x0")

    def interrupt(stage, share):
        if stage == "refining":
            raise KeyboardInterrupt

    model = normal(0.25)
    whole = chardiff.calibrate(model, steps=3, count=32)
    with pytest.raises(KeyboardInterrupt):
        chardiff.calibrate(model, steps=3, count=32, progress=interrupt)
    assert chardiff.calibrate(model, steps=3, count=32).model_evaluations == whole.model_evaluations - 31 * 24
    chardiff.sample(normal(0.25), 1, calibration=whole)
    with pytest.raises(chardiff.Error, match="for another model"):
        chardiff.sample(normal(0.5), 1, calibration=whole)


def test_a_named_sampler_with_no_sketch_is_kept_and_that_is_said(plane):
    with pytest.warns(UserWarning, match="nothing was calibrated.*sketch_model"):
        calibration = chardiff.calibrate(plane.model(), steps=5, solver="ddim", grid="quadratic")
    assert (calibration.solver.name, calibration.model_evaluations) == ("ddim", 0)


def test_an_exception_from_progress_stops_the_job(plane):
    with pytest.raises(ZeroDivisionError):
        chardiff.sketch(plane.draw(100), progress=lambda stage, share: 1 / 0)


def test_images_keep_their_shape_and_use_the_cosine_frame(tmp_path):
    np.save(tmp_path / "images.npy", np.random.default_rng(0).normal(size=(100, 1, 4, 6)).astype(np.float32))
    chardiff.sketch(tmp_path / "images.npy", condition="cats").save(tmp_path / "streamed")
    chardiff.sketch(np.load(tmp_path / "images.npy"), condition="cats").save(tmp_path / "in-memory")
    assert (tmp_path / "streamed").read_bytes() == (tmp_path / "in-memory").read_bytes()
    sketch = Sketch.load(tmp_path / "streamed")
    assert (sketch.shape, sketch.condition) == ((1, 4, 6), "cats")
    with safetensors.safe_open(tmp_path / "streamed", "np") as file:
        assert "cosine" in file.metadata().values()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_command_reads_our_files(plane, plane_sketch, command, root, tmp_path, dtype):
    model = root / "examples/models/plane.json"
    plane_sketch.save(tmp_path / "sketch")
    report = command(
        "calibrate", model=model, sketch=tmp_path / "sketch", steps=4, count=4096, out=tmp_path / "theirs"
    )
    assert report["chf_distance_after"] < report["chf_distance_before"]

    calibration = chardiff.calibrate(plane.model(dtype=dtype), plane_sketch, steps=4, count=4096)
    calibration.save(tmp_path / "ours")
    command("sample", model=model, calibration=tmp_path / "ours", count=50, out=tmp_path / "x.npy")
    ours = chardiff.sample(plane.model(), 50, calibration=calibration)
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), ours, atol=1e-4)


def test_we_read_the_commands_files(plane, command, root, tmp_path):
    model = root / "examples/models/plane.json"
    np.save(tmp_path / "data.npy", plane.draw(4096))
    command("sketch", tmp_path / "data.npy", out=tmp_path / "sketch")
    report = command(
        "calibrate", model=model, sketch=tmp_path / "sketch", steps=4, count=4096, out=tmp_path / "theirs"
    )
    command("sample", model=model, calibration=tmp_path / "theirs", count=50, out=tmp_path / "x.npy")

    loaded = Calibration.load(tmp_path / "theirs")
    assert (loaded.validation.kept, loaded.model_evaluations) == (report["kept"], report["model_evaluations"])
    refitted = chardiff.calibrate(plane.model(), Sketch.load(tmp_path / "sketch"), steps=4, count=4096)
    for calibration in (loaded, refitted):
        ours = chardiff.sample(plane.model(), 50, calibration=calibration)
        np.testing.assert_allclose(np.load(tmp_path / "x.npy"), ours, atol=1e-3)


def test_the_defaults_and_the_version_are_the_commands(plane, command, root, tmp_path):
    command("sample", model=root / "examples/models/plane.json", count=50, out=tmp_path / "x.npy")
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), chardiff.sample(plane.model(), 50), atol=1e-4)
    assert command("--version") == chardiff.__version__


def test_safetensors_opens_both_kinds(plane_sketch, plane_calibration, tmp_path):
    for stored, key, shape in (
        (plane_sketch, "profile.frequencies", (128, 2)),
        (plane_calibration, "grid.levels", (6, 3)),
    ):
        stored.save(tmp_path / "file")
        with safetensors.safe_open(tmp_path / "file", "np") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        assert tensors[key].shape == shape
    assert tensors["grid.levels"][:, 1].tolist() == [level.sigma for level in plane_calibration.grid.levels]


def test_bad_files_are_refused_by_name(plane_sketch, tmp_path):
    plane_sketch.save(tmp_path / "sketch")
    (tmp_path / "cut").write_bytes((tmp_path / "sketch").read_bytes()[:-100])
    for load, name in ((Calibration.load, "sketch"), (Sketch.load, "cut"), (Sketch.load, "missing")):
        with pytest.raises(chardiff.Error, match=str(tmp_path / name)):
            load(tmp_path / name)


def test_pixels_are_sketched_alike_from_an_array_and_from_its_file(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (256, 1, 4, 4), np.uint8)
    np.save(tmp_path / "pixels.npy", pixels)
    chardiff.sketch(pixels).save(tmp_path / "array")
    chardiff.sketch(tmp_path / "pixels.npy").save(tmp_path / "file")
    array, file = (load_file(tmp_path / name)["clusters.mean"] for name in ("array", "file"))
    np.testing.assert_allclose(array, file, atol=1e-6)
    assert abs(array).max() < 0.3
