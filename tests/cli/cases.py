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

# The index is out of range, so both sides raise.
INVALID = AGREES + "i = literal(i64, [1], [9])\nz = index_select(x, 0, i)\n"

# It finds planted faults within a second.
PLANTED_CAMPAIGN = (
    "--backend=native",
    "--config=native.plant=lost_accumulation,dropped_cast",
    "--ops=mul,sin,to",
    "--features=mixed_dtypes",
    "--jobs=1",
    "--seed=1",
    "--runs=40",
)

# With these options, each `chain` diverges.
PLANTED_DETACH = ("--backend=native", "--config=native.plant=ignored_detach", "--jobs=1")


def chain(ops):
    lines = ["gradiff 1", "x = tensor(f32, [4], normal, seed=1, requires_grad)"]
    lines += ["def f(t0) compile {", *(f"  t{i + 1} = sin(t{i})" for i in range(ops))]
    return "\n".join([*lines, f"  y = detach(t{ops})", "  return y", "}", "out = f(x)", ""])
