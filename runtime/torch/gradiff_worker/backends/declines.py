"""Recognises the errors with which a third party's backend says that it does not support an op."""

import dis
import re

_UNSUPPORTED = re.compile(r"unsupported|unimplemented|(not|n't) (yet )?(support|implement)", re.I)
_OP = re.compile(r"\b(aten|prims)(?:\.|::)(\w+)")
_UNNAMED_OP = "an unnamed op"


def declined_op(error: BaseException) -> str:
    """Returns the op that the backend declines, such as "aten.sin", or "" for any other error."""
    cause = getattr(error, "inner_exception", None) or error
    trace = cause.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    # Python and PyTorch word errors in the same way, and those are findings. So only an error from
    # a `raise` or an `assert` in the backend's own code counts.
    if (
        trace is None
        or dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]] != "RAISE_VARARGS"
    ):
        return ""
    if str(trace.tb_frame.f_globals.get("__name__")).partition(".")[0] in ("torch", "__main__"):
        return ""
    if not (isinstance(cause, NotImplementedError) or _UNSUPPORTED.search(str(cause))):
        return ""
    named = _OP.search(str(cause))
    return ".".join(named.groups()) if named else _UNNAMED_OP
