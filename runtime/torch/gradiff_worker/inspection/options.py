"""Lists the settings and the optional passes of the installed compiler."""

import importlib

from gradiff_worker.wire import Message

_PACKAGES = ("dynamo", "functorch", "inductor")


def settings() -> Message:
    """Maps each setting's full name to its value, or to None unless that is a bool or an int."""
    return {
        f"torch._{package}.config.{name}": value if isinstance(value, int) else None
        for package in _PACKAGES
        for name, value in importlib.import_module(f"torch._{package}.config")
        .get_config_copy()
        .items()
    }


# This pass calls an op of the separate package FBGEMM, so it fails wherever that is not installed.
_NEEDS_FBGEMM = {"group_linear"}


def optional_passes() -> Message:
    """Lists the passes that `pre_grad_fusion_options` and `post_grad_fusion_options` turn on."""
    from torch._inductor.fx_passes import group_batch_fusion, split_cat

    return {
        "pre_grad_passes": sorted(
            {*split_cat.PRE_GRAD_PATTERNS, *group_batch_fusion.PRE_GRAD_FUSIONS}
        ),
        "post_grad_passes": sorted(
            {*split_cat.POST_GRAD_PATTERNS, *group_batch_fusion.POST_GRAD_FUSIONS} - _NEEDS_FBGEMM
        ),
    }
