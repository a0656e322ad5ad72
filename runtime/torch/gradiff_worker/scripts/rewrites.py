"""Removes options such as `use_reentrant=True` from a script's source.

gradiff then runs the script again, to test whether a known cause explains its divergence.
"""

import ast

# To switch off a keyword argument in a script, gradiff normally deletes it. Deleting one of these
# would leave it switched on, so it is given the value here instead.
_PLAIN_VALUES = {"use_reentrant": False}


def without_options(tree: ast.Module, options: list[str]) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            kept = [keyword for keyword in node.keywords if keyword.arg not in options]
            node.keywords = kept + [
                ast.keyword(keyword.arg, ast.Constant(_PLAIN_VALUES[keyword.arg]))
                for keyword in node.keywords
                if keyword not in kept and keyword.arg in _PLAIN_VALUES
            ]
        if "manual" in options and isinstance(body := getattr(node, "body", None), list):
            _make_autocast_a_block(body)
    return ast.fix_missing_locations(tree)


def _make_autocast_a_block(body: list[ast.stmt]) -> None:
    """Rewrites `m = _enter_autocast(a); b; _exit_autocast(m)` as `with torch.autocast(a): b`."""
    entered: list[tuple[int, ast.Call]] = []
    statements, body[:] = list(body), []
    for statement in statements:
        call = getattr(statement, "value", None)
        name = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
        if name.endswith("_exit_autocast") and entered:
            start, enter = entered.pop()
            manager = ast.Call(ast.parse("torch.autocast", mode="eval").body, enter.args, [])
            block = ast.With([ast.withitem(manager)], body[start + 1 :] or [ast.Pass()])
            body[start:] = [ast.copy_location(block, body[start])]
            block.end_lineno = statement.end_lineno
            continue
        if isinstance(call, ast.Call) and name.endswith("_enter_autocast"):
            entered.append((len(body), call))
        body.append(statement)
