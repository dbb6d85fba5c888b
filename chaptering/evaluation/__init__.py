"""Scores predicted chapters with the metrics of Chapter-Llama and VidChapters."""
