import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tiny

import hoikit
from hoikit import HoikitError
from hoikit.models.folder import MODELS
from hoikit.runtime.onnx import ExportingBackend


@pytest.mark.parametrize("model", MODELS)
def test_an_export_stands_alone_and_agrees(model, trained, tmp_path):
    import onnxruntime

    source = shutil.copytree(trained(model), tmp_path / "source")
    assert max(hoikit.export(source, output=tmp_path / "first").values()) < 1e-3
    tiny.photo(2, (64, 160)).save(photo := tmp_path / "photo.png")
    expected = [link.score for link in hoikit.load(source).detect(photo, threshold=0).interactions]
    shutil.rmtree(source)
    folder = (tmp_path / "first").rename(tmp_path / "moved")
    program = f"""
import sys, hoikit
sys.modules["torch"] = sys.modules["huggingface_hub"] = None
scene = hoikit.load({str(folder)!r}).detect({str(photo)!r}, threshold=0)
print([link.score for link in scene.interactions])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert expected and json.loads(result.stdout)[:5] == pytest.approx(expected[:5], rel=1e-3)
    assert hoikit.Vocabulary.load(folder / "vocabulary.csv") == hoikit.load(folder).vocabulary
    for name, inputs in json.loads((folder / "export.json").read_text())["inputs"].items():
        session = onnxruntime.InferenceSession(folder / name)
        assert [each.name for each in session.get_inputs()] == list(inputs)
    with pytest.raises(HoikitError, match="is not empty"):
        hoikit.export(trained(model), output=folder)


def test_an_export_that_disagrees_leaves_nothing(trained, tmp_path, monkeypatch):
    import onnx

    def spoil(self, module, name, write=ExportingBackend._write):
        write(self, module, name)
        network = onnx.load(path := self.folder / name)
        for weight in network.graph.initializer:
            if weight.data_type == onnx.TensorProto.FLOAT:
                weight.raw_data = (np.frombuffer(weight.raw_data, np.float32) * 1.1).tobytes()
        onnx.save(network, path)

    monkeypatch.setattr(ExportingBackend, "_write", spoil)
    with pytest.raises(HoikitError, match="differs from the original"):
        hoikit.export(trained("duet"), output=tmp_path / "export")
    assert not any(tmp_path.iterdir())
