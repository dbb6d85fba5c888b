import pytest

from chaptering.core.settings import CaptionerSettings, RuntimeSettings
from chaptering.engines.captioning.base import load_captioner, strip_caption_heading
from chaptering.stages.caption import decode_frames
from tests.media.synthetic import DEMO


@pytest.mark.parametrize("heading", ["", " **Image Description:**\n\n", "# Image\n## Text\n", "Caption:\n"])
def test_strip_caption_heading_removes_heading(heading):
    assert (
        strip_caption_heading(heading + "A **red** kite.\n\nDetails:\nA tail.")
        == "A **red** kite.\n\nDetails:\nA tail."
    )


@pytest.mark.vllm
def test_vllm_captioner_captions_each_frame():
    engine = load_captioner(
        CaptionerSettings(engine="vllm", max_new_tokens=32), RuntimeSettings(precision="fp32")
    )
    bread, bees = engine.map(decode_frames(str(DEMO), [1, 150], 512))
    assert "starter" in bread.lower()
    assert "waggle dance" in bees.lower()
