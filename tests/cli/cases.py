"""Programs and campaigns that several test files use."""

AGREES = """\
gradiff 1
x = tensor(f32, [4], normal, seed=1)
def f(p) compile {
  y = neg(p)
  return y
}
out = f(x)
"""

NOT_COMPILED = AGREES.replace(" compile", "")

# The native engines skip this program, because they have no cumsum.
SKIPPED = AGREES + "more = cumsum(x, 0)\n"

# This program's index is out of range, so it raises both eagerly and compiled.
INVALID = AGREES + "i = literal(i64, [1], [9])\nz = index_select(x, 0, i)\n"

NATIVE = ("--backend=native", "--jobs=1")

# A campaign with these options finds planted faults in the native engines within a second.
PLANTED_CAMPAIGN = (
    "--backend=native",
    "--config=native.plant=lost_accumulation,dropped_cast",
    "--ops=mul,sin,to",
    "--features=mixed_dtypes",
    "--jobs=1",
    "--seed=1",
    "--runs=40",
)

# These options plant a fault that makes every program from `chain` diverge.
PLANTED_DETACH = ("--backend=native", "--config=native.plant=ignored_detach", "--jobs=1")


def chain(ops):
    """Returns a program that applies `sin` `ops` times and then detaches the result."""
    lines = ["gradiff 1", "x = tensor(f32, [4], normal, seed=1, requires_grad)"]
    lines += ["def f(t0) compile {", *(f"  t{i + 1} = sin(t{i})" for i in range(ops))]
    return "\n".join([*lines, f"  y = detach(t{ops})", "  return y", "}", "out = f(x)", ""])
