"""The service checks an uploaded transcript against the audio, and reveals no path of its store."""

import json

from tests.media import synthetic


def test_service_uses_only_matching_transcript(client, store, tmp_path):
    sentences = synthetic.read_demo_sentences()[:3]
    audio = synthetic.write_media(
        tmp_path / "talk.wav", synthetic.read_demo_speech(0, sentences[-1]["end"] + 0.2)
    )
    (transcript := tmp_path / "talk.json").write_text(json.dumps({"transcript": sentences}))
    assert (
        client.wait_for_success(client.submit(audio, transcript))["result"]["transcript_source"] == "supplied"
    )

    transcript.write_text(json.dumps({"transcript": sentences[:1]}))
    ended_job = client.wait_for_end(client.submit(audio, transcript))
    response = client.upload("/v1/chapters", audio, transcript)
    assert (ended_job["status"], response.status_code) == ("failed", 422)
    for body in (json.dumps(ended_job), response.text):
        assert "does not match" in body and str(store) not in body
