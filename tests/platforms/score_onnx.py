"""Scores every ONNX file in a folder with whichever onnxruntime is installed.

Beside NAME.onnx, NAME.json holds the inputs, and NAME.scores.npy is written.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
    inputs = json.loads(path.with_suffix(".json").read_text())
    feed = {name: np.array(values, dtype) for name, (values, dtype) in inputs.items()}
    scores = onnxruntime.InferenceSession(path).run(None, feed)[0]
    np.save(path.with_suffix(".scores.npy"), scores)
print("onnxruntime", onnxruntime.__version__)
