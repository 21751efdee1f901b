"""Every benchmark, one after another, each in a process of its own. Run it on an idle machine.

    uv run --group bench python benchmarks/all.py [TRANSCRIPT.json...]

Transcripts are Chat Completions request bodies, which are added to the inputs of `cli` and `estimate`.
"""

import compileall
import subprocess
import sys
from pathlib import Path

import foldlog

NAMES = ("library", "wrap_latency", "proxy_latency", "proxy_streams", "pause", "plugins", "store", "cli", "estimate")
TAKE_TRANSCRIPTS = ("cli", "estimate")

if __name__ == "__main__":
    compileall.compile_dir(Path(foldlog.__file__).parent, quiet=1)  # as the installed peers are
    failed = []
    for name in NAMES:
        print(f"\n== {name}", flush=True)
        transcripts = sys.argv[1:] if name in TAKE_TRANSCRIPTS else []
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *transcripts]).returncode:
            failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
