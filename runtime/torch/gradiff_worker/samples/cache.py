"""Names the file that caches OpInfo's samples. It does not import PyTorch, which takes seconds."""

import hashlib
import importlib.util
import sys
from pathlib import Path

from gradiff_worker.cache_folder import cache_folder
from gradiff_worker.wire import Message, text


def locate(request: Message) -> Message:
    """Replies with the cache's "path", or with an "error" that says why there is no OpInfo."""
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        return {"error": text(f"{sys.executable} has no PyTorch")}
    for package in ("expecttest", "numpy"):
        if importlib.util.find_spec(package) is None:
            return {"error": text(f"it needs {package}: {sys.executable} -m pip install {package}")}
    root = Path(torch.origin).parent
    # The samples depend on PyTorch's build, on its database, which a developer may have edited, and
    # on the code here that tries them.
    sources = [root / "version.py", root / "testing/_internal/common_methods_invocations.py"]
    sources += sorted(root.glob("testing/_internal/opinfo/**/*.py"))
    sources += sorted(Path(__file__).parent.glob("*.py"))
    try:
        digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
        return {"path": str(cache_folder() / "opinfo" / f"{digest[:16]}-{request['device']}.json")}
    except (OSError, RuntimeError) as error:
        return {"error": text(error)}
