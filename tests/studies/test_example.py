import runpy
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples" / "gear_ratio.py"


def test_the_gear_ratio_sweep(tmp_path):
    main = runpy.run_path(str(EXAMPLE))["main"]
    main.__globals__.update(RATIOS=np.array([1, 100]), TRIALS=16)
    over_pid, over_feedforward = main(tmp_path / "page.html")
    assert "gear ratio" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert (np.diff(over_pid, axis=0) < 0).all()  # a worse model always costs lead
    assert over_pid[0].min() > 30
    assert over_feedforward[0, -1] < over_feedforward[0, 0]
    assert over_feedforward[-1].max() < 1.5
