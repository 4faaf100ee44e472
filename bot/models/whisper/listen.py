"""Reads a recording from stdin and prints one JSON line: its text, or a problem."""

import fcntl
import io
import json
import os
import sys
from typing import Any

from platformdirs import user_cache_path

from bot.domain.problem import Problem

RATE = 16_000
MAX_MINUTES = 10
# FFmpeg also reads playlists, which could name any file or URL.
FORMATS = {"format_whitelist": "ogg,mov,matroska,wav,mp3,flac,aac,amr"}


def main() -> None:
    audio, cache = sys.stdin.buffer.read(), user_cache_path("planbot") / "models"
    os.nice(5)
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "whisper.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one model in memory, however many people speak at once
        try:
            samples = _decode(audio)
            from faster_whisper import WhisperModel

            from bot.models.whisper.weights import prepared

            model = WhisperModel(str(prepared(sys.argv[1], cache)), device="cpu", compute_type="int8")
            # Without the filter, Whisper makes up words for silence.
            segments, _ = model.transcribe(samples, beam_size=1, vad_filter=True, condition_on_previous_text=False)
            print(json.dumps({"text": "".join(segment.text for segment in segments)}))
        except Problem as problem:
            print(json.dumps({"problem": problem.phrase.key, "values": problem.phrase.values}))


def _decode(audio: bytes) -> Any:
    import av
    import numpy as np

    resampler, parts, count = av.AudioResampler("flt", "mono", RATE), [], 0
    try:
        with av.open(io.BytesIO(audio), "r", container_options=FORMATS) as container:
            for frame in container.decode(audio=0):
                parts += [part.to_ndarray()[0] for part in resampler.resample(frame)]
                if (count := count + frame.samples) > MAX_MINUTES * 60 * frame.sample_rate:
                    raise Problem("models.audio_too_long", minutes=MAX_MINUTES)
        return np.concatenate(parts)
    except (av.FFmpegError, IndexError, ValueError):
        raise Problem("models.not_audio") from None


if __name__ == "__main__":
    main()
