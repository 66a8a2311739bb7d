"""Time whole jobs through the commands, at a usual size and at ten times it, with peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.embedding import help_sentences, write_photos
from benchmarks.loop import table


def _time_and_memory(command: str, folder: str) -> str:
    """Watch the process, since the peak that Linux reports for a child may be its parent's."""
    words, start, peak = [sys.executable, "-m", "skuq", *command.split()], time.perf_counter(), 0
    settings = os.environ | {"SKUQ_CACHE": "off"}
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(words, cwd=folder, env=settings, stdout=output, stderr=output)
        while process.poll() is None:
            time.sleep(0.02)
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
        if process.returncode:
            output.seek(0)
            raise subprocess.SubprocessError(output.read())
    return f"{time.perf_counter() - start:.1f} s, {peak / 1e6:.0f} MB"


def _run(commands: dict[str, str], size: int, write_data: Callable[[Path, int], None]) -> None:
    found: dict[str, list[str]] = {name: [] for name in commands}
    for count in size, 10 * size:
        with tempfile.TemporaryDirectory() as folder:
            write_data(Path(folder), count)
            for name, command in commands.items():
                found[name].append(_time_and_memory(command, folder))
    for name, amounts in found.items():
        print(f"  {name}, {size:,} and {10 * size:,}: {'; '.join(amounts)}", flush=True)


def table_job() -> None:
    def write_rows(folder: Path, count: int) -> None:
        X, y = table(count, 20)
        rows = pd.DataFrame(X.round(4)).add_prefix("x").assign(kind=np.array(list("abcde"))[y])
        rows.loc[200:, "kind"] = None
        rows.to_csv(folder / "rows.csv", index=False)

    print("\nThe commands on a table with 200 labels")
    commands = {
        "skuq fit": "fit rows.csv --target kind --out model --report model.html",
        "skuq suggest": "suggest model rows.csv --n 20 --out next.csv",
        "skuq predict": "predict model rows.csv --out answers.csv",
        "skuq audit": "audit rows.csv --model model --out audit",
    }
    _run(commands, 5000, write_rows)


def text_job() -> None:
    def write_texts(folder: Path, count: int) -> None:
        texts = help_sentences()[:count]
        kinds = np.where(np.char.str_len(texts) > 60, "long", "short")
        pd.DataFrame({"text": texts, "kind": kinds}).to_csv(folder / "texts.csv", index=False)

    print("\nThe commands on labelled texts")
    fit = "fit texts.csv --target kind --out"
    commands = {
        "skuq fit: texts": f"{fit} model",
        "skuq predict: texts": "predict model texts.csv",
        "Fine-tuning MiniLM: texts": f"{fit} tuned --method dropout "
        "--backbone sentence-transformers/all-MiniLM-L6-v2",
    }
    _run(commands, 60, write_texts)


def photo_job() -> None:
    def write_folder(folder: Path, count: int) -> None:
        (folder / "photos").mkdir()
        write_photos(str(folder / "photos"), count, (320, 240))

    print("\nThe commands for a detector of photos")
    commands = {
        "A detector's fit: photos": "fit photos --task novelty --out model",
        "Its flags: photos": "predict model photos",
    }
    _run(commands, 20, write_folder)


PARTS = table_job, text_job, photo_job
